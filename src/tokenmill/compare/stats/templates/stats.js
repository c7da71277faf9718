// The token explorer and the samples. Tokens reach the page only as text nodes, never as markup.
"use strict";

const MOST_CHIPS = 120;
const MOST_MERGES_DRAWN = 40;
const SPLIT_NAMES = { train: "training", valid: "held-out" };

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const data = JSON.parse(byId("data").textContent);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

class Vocabulary {
  constructor(columns) {
    Object.assign(this, columns);
    this.folded = this.tokens.map((token) => token?.toLowerCase());
    this.ranks = new Map(); // of the first merge that makes each id
    for (let rank = this.merges.length / 3 - 1; rank >= 0; rank--) {
      this.ranks.set(this.merges[3 * rank + 2], rank);
    }
  }

  parts(id) {
    const rank = this.ranks.get(id);
    return rank === undefined ? [] : this.merges.slice(3 * rank, 3 * rank + 2);
  }

  builtFrom(id) {
    const built = new Set();
    for (let at = 0; at < this.merges.length; at += 3) {
      if (this.merges[at] === id || this.merges[at + 1] === id) built.add(this.merges[at + 2]);
    }
    return [...built];
  }

  // The closest come first: the id or the very token, then the others by length.
  search(query) {
    const wanted = query.replaceAll(" ", "␣");
    const folded = wanted.toLowerCase();
    const named = /^#\d+$/.test(query) ? Number(query.slice(1)) : -1;
    const distance = (id) =>
      id === named ? -1 : this.tokens[id] === wanted ? 0 : this.tokens[id].length;
    const found = [];
    this.folded.forEach((token, id) => {
      if (token && (id === named || token.includes(folded))) found.push(id);
    });
    return found.sort((a, b) => distance(a) - distance(b));
  }

  // Something to look at before any search: the earliest merges that make long words.
  suggestions() {
    const merged = [...this.ranks.keys()].reverse();
    const long = merged.filter((id) => /^␣?\p{L}{9,}$/u.test(this.tokens[id]));
    return [long, merged, this.search("")].find((ids) => ids.length).slice(0, 24);
  }
}

const vocabularies = data.vocabularies.map((columns) => new Vocabulary(columns));
let vocabulary;

function chip(id) {
  const button = element("button", "token", vocabulary.tokens[id]);
  button.title = `id ${id}`;
  button.dataset.id = id;
  button.onclick = () => pick(id);
  return button;
}

function showChips(place, ids) {
  byId(place).replaceChildren(...ids.slice(0, MOST_CHIPS).map(chip));
  return ids.length > MOST_CHIPS ? `; the first ${MOST_CHIPS} are shown` : "";
}

function search() {
  const query = byId("search").value;
  const ids = query ? vocabulary.search(query) : vocabulary.suggestions();
  const cut = showChips("results", ids);
  byId("found").textContent = query
    ? `${counted(ids.length, "token")} found${cut}.`
    : "Pick a token to see the merges that built it. ␣ is a space.";
  if (ids.length) pick(ids[0]);
}

// Drawn level by level, so that a huge token shows its top; picking a node draws on from there.
function tree(root) {
  const top = element("li", "", chip(root));
  const waiting = [[root, top]];
  let drawn = 0;
  for (const [id, node] of waiting) {
    const rank = vocabulary.ranks.get(id);
    if (rank === undefined) continue;
    const times = vocabulary.mergeCounts?.at(rank - vocabulary.merges.length / 3); // old merges have none
    const count = times ? `\n${number(times)}×` : "";
    const label = element("span", "merge", `rank ${number(rank)}${count}`);
    if (drawn++ >= MOST_MERGES_DRAWN) {
      node.append(label, "…");
      continue;
    }
    const parts = vocabulary.parts(id).map((part) => [part, element("li", "", chip(part))]);
    node.append(label, element("ul", "", ...parts.map(([, child]) => child)));
    waiting.push(...parts);
  }
  return element("ul", "", top);
}

function facts(id) {
  const uses = Object.entries(vocabulary.uses).map(
    ([split, counts]) => `${counted(counts[id], "use")} in the ${SPLIT_NAMES[split]} text`,
  );
  const origin = vocabulary.specials.includes(id) ? "a special token" : "made by no merge";
  return [`id ${id}`, ...(vocabulary.ranks.has(id) ? [] : [origin]), ...uses].join(" · ");
}

function pick(id) {
  byId("picked").textContent = vocabulary.tokens[id];
  byId("facts").textContent = facts(id);
  const place = byId("tree");
  place.replaceChildren(tree(id));
  const root = place.querySelector("button").getBoundingClientRect();
  place.scrollLeft += root.x - place.getBoundingClientRect().x - (place.clientWidth - root.width) / 2;
  const built = vocabulary.builtFrom(id);
  const cut = showChips("built", built);
  byId("built-count").textContent = `${counted(built.length, "token")} built from it${cut}.`;
  for (const result of byId("results").children) {
    result.setAttribute("aria-pressed", Number(result.dataset.id) === id);
  }
}

function explore(index) {
  vocabulary = vocabularies[index];
  byId("vocabulary").value = index;
  search();
}

function sampleTokens(sample, ids) {
  return ids.flatMap((id) => {
    const text = vocabularies[sample.vocabulary].tokens[id];
    const token = element("span", "token", text);
    token.title = `${text}: click to explore`;
    token.onclick = () => {
      explore(sample.vocabulary);
      pick(id);
      byId("explorer").scrollIntoView();
    };
    return [token, element("wbr", "")];
  });
}

function showDocument(index) {
  const blocks = data.samples.flatMap((sample) => {
    const ids = sample.documents[index];
    const length = counted(ids.length, "token") + (data.cut[index] ? " in this opening" : "");
    return [
      element("h3", "", sample.name, element("span", "quiet", length)),
      element("p", "text", ...sampleTokens(sample, ids), data.cut[index] ? " …" : ""),
    ];
  });
  byId("cuts").replaceChildren(...blocks);
  [...byId("documents").children].forEach((button, at) => {
    button.setAttribute("aria-pressed", at === index);
  });
}

byId("vocabulary").append(...vocabularies.map(({ name }, index) => new Option(name, index)));
byId("vocabulary").hidden = vocabularies.length === 1;
byId("vocabulary").onchange = (event) => explore(Number(event.target.value));
byId("search").oninput = search;
explore(0);

data.cut.forEach((_, index) => {
  const button = element("button", "", `Document ${index + 1}`);
  button.onclick = () => showDocument(index);
  byId("documents").append(button);
});
if (data.cut.length) showDocument(0);
else byId("cuts").textContent = "There is no document to show.";
