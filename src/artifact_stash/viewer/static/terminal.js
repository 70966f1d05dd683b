// A line as a terminal would show it: colours, and what carriage returns have written over.

import { element } from "./dom.js";

const TOKEN = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\0-\x08\x0b-\x1f\x7f]|[^\0-\x08\x0b-\x1f\x7f]+/g;
const SWITCHES = { 1: { bold: true }, 2: { dim: true }, 3: { italic: true }, 4: { underline: true }, 22: { bold: false, dim: false }, 23: { italic: false }, 24: { underline: false } };

// What has no shape of its own, or reorders the text around it. A tab and a line feed have one.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]/g;

function symbolFor(character) {
  const code = character.charCodeAt(0);
  if (code < 0x80) return `^${String.fromCharCode(code ^ 0x40)}`;
  return `<U+${code.toString(16).toUpperCase().padStart(4, "0")}>`;
}

// Returns the text with each control character spelled out, as `cat -v` does: ^M is a carriage return.
export const visible = (text) => text.replace(UNSEEN, symbolFor);

// Returns a colour that can be read on the light page and on the dark one.
function readable([red = 0, green = 0, blue = 0]) {
  const color = `rgb(${red} ${green} ${blue})`;
  const brightness = 0.3 * red + 0.6 * green + 0.1 * blue;
  const onLight = brightness > 170 ? `color-mix(in srgb, ${color} 50%, black)` : color;
  const onDark = brightness < 85 ? `color-mix(in srgb, ${color} 50%, white)` : color;
  return `light-dark(${onLight}, ${onDark})`;
}

function palette(number) {
  if (number < 16) return `var(--ansi-${number === 8 ? "grey" : number % 8})`;
  if (number > 231) return readable(Array(3).fill(8 + (number - 232) * 10));
  const levels = [36, 6, 1].map((step) => Math.floor((number - 16) / step) % 6);
  return readable(levels.map((level) => level && 55 + level * 40));
}

function restyled(style, parameters) {
  const codes = parameters.split(/[;:]/).map(Number);
  while (codes.length) {
    const code = codes.shift();
    const side = { 3: "color", 9: "color", 4: "background", 10: "background" }[Math.floor(code / 10)];
    if (!code) style = {};
    else if (!side) style = { ...style, ...SWITCHES[code] };
    else if (code % 10 === 9) style = { ...style, [side]: null };
    else if (code % 10 < 8) style = { ...style, [side]: palette((code % 10) + (code >= 90 ? 8 : 0)) };
    else style = { ...style, [side]: codes.shift() === 5 ? palette(codes.shift()) : readable(codes.splice(0, 3)) };
  }
  return style;
}

function node({ text, style }) {
  const classes = ["bold", "dim", "italic", "underline"].filter((name) => style[name]);
  if (!classes.length && !style.color && !style.background && !style.mark) return text;
  const span = element(style.mark ? "mark" : "span", { className: classes.join(" ") }, text);
  span.style.color = style.color ?? "";
  span.style.background = style.background ? `color-mix(in srgb, ${style.background} 25%, transparent)` : "";
  return span;
}

// The runs without their first `length` characters.
function after(runs, length) {
  return runs.flatMap((run) => {
    const rest = run.text.slice(Math.max(0, length));
    length -= run.text.length;
    return rest ? [{ ...run, text: rest }] : [];
  });
}

const lengthOf = (runs) => runs.reduce((sum, run) => sum + run.text.length, 0);

// Returns the runs of a text that starts at `index` of its line, with the part within `mark` as a run of its own.
function runsOf(text, index, style, mark = [0, 0]) {
  const [start, end] = mark.map((place) => Math.max(0, place - index));
  const runs = [
    { text: text.slice(0, start), style },
    { text: text.slice(start, end), style: { ...style, mark: true } },
    { text: text.slice(end), style },
  ];
  return runs.filter((run) => run.text);
}

// Returns the nodes of a line with every character in it. What follows a carriage return starts a new row.
export function literal(line, mark) {
  return runsOf(line, 0, {}, mark).map((run) => node({ ...run, text: visible(run.text.replace(/\r(?!$)/g, "\r\n")) }));
}

// Returns what a terminal is left with after a line: its runs, the style that goes on, and whether anything is lost.
function play(line, style, mark) {
  let [left, right] = [[], []]; // of the cursor
  let written = 0;
  let hasUnknownCode = false;
  for (const { 0: token, 1: parameters, 2: command, index } of line.matchAll(TOKEN)) {
    if (command === "m") {
      style = restyled(style, parameters);
    } else if (command === "K") {
      if (Number(parameters)) left = [];
      if (parameters !== "1") right = [];
    } else if (token === "\r" || (command === "G" && Number(parameters) < 2)) {
      [left, right] = [[], left.concat(right)];
    } else if (token === "\b" && left.length) {
      const last = left.pop();
      if (last.text.length > 1) left.push({ ...last, text: last.text.slice(0, -1) });
      right.unshift({ ...last, text: last.text.slice(-1) });
    } else if (token[0] === "\t" || (token[0] >= " " && token[0] !== "\x7f")) {
      left.push(...runsOf(token, index, style, mark));
      right = after(right, token.length);
      written += token.length;
    } else if (token !== "\x1b(B") { // which `tput` sends with each reset of the colours
      hasUnknownCode = true;
    }
  }
  const runs = left.concat(right);
  return { runs, style, hides: hasUnknownCode || lengthOf(runs) < written };
}

// Returns a function from each line in turn to its `nodes`, and to whether they hide some of it. A colour lasts from
// line to line. `mark` is the span of a match. A line that has one hides nothing, so that the match is always seen.
export function screen() {
  let style = {};
  return (line, mark) => {
    const played = play(line, style, mark);
    style = played.style;
    if (mark && (played.hides || !played.runs.some((run) => run.style.mark))) return { nodes: literal(line, mark) };
    return { nodes: played.runs.map(node), hides: played.hides };
  };
}
