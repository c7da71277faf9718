// The reader's own text: its tokens, and the merges that led to them.
"use strict";

const unicode = new Unicode(data.unicode);
const encoders = new Map(); // by vocabulary, each made at its first use
let encoded = { words: [], turns: [] };

const chosenSize = () => data.samples[byId("own-vocabulary").value];

function encoderOf(index) {
  const { encoder, merges } = vocabularies[index];
  if (!encoders.has(index)) encoders.set(index, new Encoder(encoder, merges, unicode));
  return encoders.get(index);
}

// Words merge independently. A turn takes the lowest rank that any is waiting for, in all of them.
function turnsOf(words) {
  const turns = [];
  const done = words.map(() => 0);
  const waitingRank = (word, at) => word.steps[done[at]]?.[0] ?? Infinity;
  for (;;) {
    const rank = words.reduce((least, word, at) => Math.min(least, waitingRank(word, at)), Infinity);
    if (rank === Infinity) return turns;
    const places = []; // as [word, place in it]
    words.forEach((word, at) => {
      while (waitingRank(word, at) === rank) places.push([at, word.steps[done[at]++][1]]);
    });
    turns.push({ rank, places });
  }
}

function showTurn() {
  const size = chosenSize();
  const { merges, tokens } = vocabularies[size.vocabulary];
  const turns = encoded.turns.slice(0, Number(byId("turn").value));
  const words = encoded.words.map((word) => [...word.symbols]);
  for (const { rank, places } of turns) {
    for (const [word, at] of places) words[word].splice(at, 2, merges[3 * rank + 2]);
  }
  const ids = words.flat();
  byId("own-tokens").replaceChildren(...sampleTokens(size, ids));
  byId("own-ids").textContent = ids.map((id) => size.ownIds[id] ?? id).join(" ");

  const last = turns.at(-1);
  let said = "Before any merge";
  if (last) {
    const [left, right, result] = merges.slice(3 * last.rank, 3 * last.rank + 3);
    said = `Step ${number(turns.length)} of ${number(encoded.turns.length)}, rank ${number(last.rank)}: `;
    said += `${tokens[left]} + ${tokens[right]} → ${tokens[result]}`;
    byId("own-tokens").querySelectorAll(".token").forEach((token, at) => {
      token.classList.toggle("fresh", ids[at] === result);
    });
  }
  byId("own-count").textContent = `${counted(ids.length, "token")}, with these ids:`;
  byId("turn-said").textContent = said;
  byId("turn-back").disabled = !last;
  byId("turn-on").disabled = turns.length === encoded.turns.length;
}

function encodeOwnText() {
  const size = chosenSize();
  let [words, trouble] = [[], ""];
  try {
    words = encoderOf(size.vocabulary).encode(byId("own-text").value, size.mergeCount);
  } catch (error) {
    if (error instanceof SyntaxError) trouble = "A browser cannot run this tokenizer's split pattern.";
    else if (error instanceof RangeError) trouble = error.message;
    else throw error;
  }
  encoded = { words, turns: turnsOf(words) };
  byId("turn").max = encoded.turns.length;
  byId("turn").value = encoded.turns.length;
  showTurn();
  if (trouble) byId("own-count").textContent = trouble;
}

function moveTurn(by) {
  byId("turn").value = Number(byId("turn").value) + by;
  showTurn();
}

byId("own-vocabulary").append(...data.samples.map(({ name }, index) => new Option(name, index)));
byId("own-vocabulary").value = Math.max(data.samples.findIndex(({ name }) => name === data.recommended), 0);
byId("own-vocabulary").hidden = data.samples.length === 1;
byId("own-vocabulary").onchange = byId("own-text").oninput = encodeOwnText;
byId("turn").oninput = showTurn;
byId("turn-back").onclick = () => moveTurn(-1);
byId("turn-on").onclick = () => moveTurn(1);
encodeOwnText();
