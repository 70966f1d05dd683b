// A line as a terminal would show it: colours, and what carriage returns have written over.

import { element } from "./dom.js";

const TOKEN = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\0-\x08\x0b-\x1f\x7f]|[^\0-\x08\x0b-\x1f\x7f]+/g;
const SWITCHES = { 1: { bold: true }, 2: { dim: true }, 3: { italic: true }, 4: { underline: true }, 22: { bold: false, dim: false }, 23: { italic: false }, 24: { underline: false } };

// Private codes, which the page puts around a match.
export const [MARK, UNMARK] = ["\x1b[?1z", "\x1b[?0z"];

function palette(number) {
  if (number < 16) return `var(--ansi-${number === 8 ? "grey" : number % 8})`;
  if (number > 231) return `rgb(${`${8 + (number - 232) * 10} `.repeat(3)})`;
  const levels = [36, 6, 1].map((step) => Math.floor((number - 16) / step) % 6);
  return `rgb(${levels.map((level) => level && 55 + level * 40).join(" ")})`;
}

function restyled(style, parameters) {
  const codes = parameters.split(/[;:]/).map(Number);
  while (codes.length) {
    const code = codes.shift();
    const side = { 3: "color", 9: "color", 4: "background", 10: "background" }[Math.floor(code / 10)];
    if (!code) style = { mark: style.mark };
    else if (!side) style = { ...style, ...SWITCHES[code] };
    else if (code % 10 === 9) style = { ...style, [side]: null };
    else if (code % 10 < 8) style = { ...style, [side]: palette((code % 10) + (code >= 90 ? 8 : 0)) };
    else style = { ...style, [side]: codes.shift() === 5 ? palette(codes.shift()) : `rgb(${codes.splice(0, 3).join(" ")})` };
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

// Returns a function from each line in turn to its nodes. A colour lasts from line to line.
export function terminal() {
  let style = {};
  return (line) => {
    let [left, right] = [[], []]; // of the cursor
    for (const [token, parameters, command] of line.matchAll(TOKEN)) {
      if (command === "m") style = restyled(style, parameters);
      else if (token === MARK || token === UNMARK) style = { ...style, mark: token === MARK };
      else if (command === "K") [left, right] = [Number(parameters) ? [] : left, parameters === "1" ? right : []];
      else if (token === "\r" || (command === "G" && Number(parameters) < 2)) [left, right] = [[], left.concat(right)];
      else if (token === "\b" && left.length) {
        const last = left.pop();
        if (last.text.length > 1) left.push({ ...last, text: last.text.slice(0, -1) });
        right.unshift({ ...last, text: last.text.slice(-1) });
      } else if (token[0] === "\t" || (token[0] >= " " && token[0] !== "\x7f")) {
        left.push({ text: token, style });
        right = after(right, token.length);
      }
    }
    return left.concat(right).map(node);
  };
}
