// Encodes text as tokenmill does, and keeps each merge. `encoder_data` in Python makes its input.
"use strict";

const WHITE_SPACE = /\p{White_Space}/u;
const WORD = "[\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\p{Join_Control}]";
const [ENDS_IN_WORD, OPENS_WITH_WORD] = [`${WORD}$`, `^${WORD}`].map((s) => new RegExp(s, "u"));

// One character for each byte of UTF-8, which is how tokens are keyed.
const bytesOf = (text) => Array.from(new TextEncoder().encode(text), (b) => String.fromCharCode(b)).join("");

// The value of the run that holds the character, in a table of [first code point, value].
function lookUp(runs, character) {
  let [low, high] = [0, runs.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (runs[middle][0] <= character.codePointAt(0)) low = middle;
    else high = middle;
  }
  return runs[low][1];
}

// The browser's Unicode may be newer or older than tokenmill's, whose tables therefore come along.
class Unicode {
  constructor({ classes, kinds, normalized }) {
    Object.assign(this, { classes, normalized });
    this.kinds = kinds.map(([pattern, member]) => [new RegExp(pattern, "u"), member]);
  }

  // The character itself or, if the browser classes it otherwise, one that both class alike.
  standIn(character) {
    const [pattern, member] = this.kinds[lookUp(this.classes, character)];
    return pattern.test(character) ? character : member;
  }

  // A character that tokenmill's tables lack stays as it is, and parts its neighbours.
  normalize(text, form) {
    let [done, run] = ["", ""];
    for (const character of text) {
      if (lookUp(this.normalized, character)) run += character;
      else [done, run] = [done + run.normalize(form) + character, ""];
    }
    return done + run.normalize(form);
  }

  // Each match is a piece, and so is the text between two matches, unless the behaviour joins them.
  split(text, { pattern, behavior, invert }) {
    const characters = [...text];
    const standIns = characters.map((character) => this.standIn(character));
    const [starts, ends] = [new Set(), new Set()];
    for (const match of standIns.join("").matchAll(pattern)) {
      if (match[0]) starts.add(match.index);
      ends.add(match.index + match[0].length);
    }
    const joins = (left, right) =>
      behavior === (left === right ? "Contiguous" : left ? "MergedWithNext" : "MergedWithPrevious");
    const pieces = [];
    let [offset, matched] = [0, false];
    characters.forEach((character, at) => {
      if (at === 0 || starts.has(offset) || ends.has(offset)) {
        const matches = starts.has(offset) !== invert;
        if (at === 0 || !joins(matched, matches)) pieces.push("");
        matched = matches;
      }
      pieces[pieces.length - 1] += character;
      offset += standIns[at].length;
    });
    return pieces;
  }
}

class Encoder {
  // `merges` has the ids of each merge's left, right and result in turn.
  constructor(settings, merges, unicode) {
    Object.assign(this, settings, { merges, unicode });
    this.stages = settings.stages.map((stage) => ({ ...stage, pattern: new RegExp(stage.pattern, "gu") }));
    this.symbols = new Map(settings.symbols);
    this.ranks = new Map();
    const pairOf = (rank) => `${merges[3 * rank]} ${merges[3 * rank + 1]}`;
    for (let rank = 0; rank < merges.length / 3; rank++) this.ranks.set(pairOf(rank), rank);
    for (const rank of this.unusedRanks) this.ranks.delete(pairOf(rank));
    const longestFirst = this.added.sort((a, b) => b.content.length - a.content.length);
    this.rawTokens = longestFirst.filter((token) => !token.normalized);
    this.normalizedTokens = longestFirst.filter((token) => token.normalized);
  }

  // The pre-tokens, each as its first symbols, its merges as [rank, place], and its ids.
  encode(text, mergeCount) {
    const words = [];
    const addToken = (id) => words.push({ symbols: [id], steps: [], ids: [id] });
    this.matchAdded(text, this.rawTokens, addToken, (raw) => {
      this.matchAdded(this.normalize(raw), this.normalizedTokens, addToken, (passage) => {
        for (const piece of this.split(this.withLatePrefix(passage, words.length === 0))) {
          words.push(this.merge(this.firstSymbols(piece), mergeCount));
        }
      });
    });
    return words;
  }

  normalize(text) {
    if (this.form) text = this.unicode.normalize(text, this.form);
    if (this.removesExtraSpaces) text = text.replace(/(?<![ ▁])[ ▁]+$|^ +|(?<= ) +/g, "");
    if (this.metaspace === "early") text = text.replaceAll("▁", " ");
    return text && this.prefix === "always" ? ` ${text}` : text;
  }

  withLatePrefix(text, opensText) {
    if (this.metaspace === "late") text = text.replaceAll("▁", " ");
    const isDue = this.prefix === "missing" || (this.prefix === "first" && opensText);
    return isDue && text[0] !== " " ? ` ${text}` : text;
  }

  split(text) {
    let pieces = [this.seesMetaspace ? text.replaceAll(" ", "▁") : text];
    for (const stage of this.stages) pieces = pieces.flatMap((piece) => this.unicode.split(piece, stage));
    return this.seesMetaspace ? pieces.map((piece) => piece.replaceAll("▁", " ")) : pieces;
  }

  // The leftmost and then the longest. `between` is given the text that is left, if there is any.
  matchAdded(text, tokens, addToken, between) {
    let rest = 0;
    for (let at = 0; at < text.length; ) {
      const token = tokens.find(({ content }) => text.startsWith(content, at));
      let start = at;
      at += token ? token.content.length : 1;
      if (!token) continue;
      const touchesWord = () => ENDS_IN_WORD.test(text.slice(0, start)) || OPENS_WITH_WORD.test(text.slice(at));
      if (token.single_word && touchesWord()) continue;
      while (token.lstrip && start > rest && WHITE_SPACE.test(text[start - 1])) start--;
      if (rest < start) between(text.slice(rest, start));
      addToken(token.id);
      for (rest = at; token.rstrip && rest < text.length && WHITE_SPACE.test(text[rest]); ) rest++;
    }
    if (rest < text.length) between(text.slice(rest));
  }

  firstSymbols(word) {
    const whole = this.wholeWords ? this.symbols.get(bytesOf(word)) : undefined;
    if (whole !== undefined) return [whole];
    const isSymbol = (character) => this.isCharacterLevel && this.symbols.has(character);
    const symbols = [...word].map(bytesOf).flatMap((character) => (isSymbol(character) ? [character] : [...character]));
    return symbols.map((symbol) => {
      if (this.symbols.has(symbol)) return this.symbols.get(symbol);
      const byte = symbol.charCodeAt(0).toString(16).padStart(2, "0");
      throw new RangeError(`This tokenizer has no token for the byte 0x${byte}.`);
    });
  }

  // The pair of lowest rank, the leftmost first, until none is left.
  merge(symbols, mergeCount) {
    const ids = [...symbols];
    const steps = [];
    const rankAt = (at) => Math.min(this.ranks.get(`${ids[at]} ${ids[at + 1]}`) ?? mergeCount, mergeCount);
    const ranks = ids.map((_, at) => rankAt(at));
    for (;;) {
      let at = 0;
      for (let other = 1; other < ranks.length; other++) if (ranks[other] < ranks[at]) at = other;
      if (ranks[at] === mergeCount) return { symbols, steps, ids };
      steps.push([ranks[at], at]);
      ids.splice(at, 2, this.merges[3 * ranks[at] + 2]);
      ranks.splice(at, 2, rankAt(at));
      if (at) ranks[at - 1] = rankAt(at - 1);
    }
  }
}
