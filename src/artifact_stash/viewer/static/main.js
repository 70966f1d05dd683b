// The address, the look-up box and the theme.

import { current, go, opening } from "./address.js";
import { showDetail } from "./detail.js";
import { failure } from "./dom.js";
import { showNavigation } from "./navigation.js";
import { revealDetail, showInDetail } from "./pane.js";
import { meaningOf } from "./pasted.js";

const lookup = document.getElementById("lookup");
const themeButton = document.getElementById("theme");

function route() {
  showNavigation(current());
  showDetail(current());
}

const grep = document.getElementById("grep");
grep.onsubmit = (event) => {
  event.preventDefault();
  go(opening({ grep: grep.elements.text.value }));
};

lookup.onsubmit = (event) => {
  event.preventDefault();
  const meaning = meaningOf(lookup.elements.ref.value.trim());
  if (!meaning) {
    const hint = new Error("An id is artifact_ and then hex digits. A ref or marker holds one.");
    showInDetail(failure("There is no id in that", hint));
    revealDetail();
  } else {
    go(opening(meaning));
  }
};

document.onkeydown = (event) => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    lookup.elements.ref.focus();
    lookup.elements.ref.select();
  }
};

function setTheme(theme) {
  const other = theme === "dark" ? "light" : "dark";
  document.documentElement.style.colorScheme = theme;
  themeButton.textContent = other === "dark" ? "Dark theme" : "Light theme";
  themeButton.onclick = () => {
    setTheme(other);
    localStorage.setItem("artifact-stash-theme", other);
  };
}

const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
setTheme(localStorage.getItem("artifact-stash-theme") ?? preferred);
addEventListener("hashchange", route);
route();
