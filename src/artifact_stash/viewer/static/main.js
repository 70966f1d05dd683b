// The address, the keys and the theme.

import { current, isOpen } from "./address.js";
import { showDetail } from "./detail.js";
import { showSearchBox } from "./grep.js";
import { focusLookup } from "./lookup.js";
import { showNavigation } from "./navigation.js";
import { showScope } from "./scope.js";

const themeButton = document.getElementById("theme");

// Shows what the address says.
function route() {
  const view = current();
  showNavigation(view);
  showSearchBox(view);
  if ((view.scope || view.key) && !isOpen(view)) showScope(view);
  else showDetail(view);
}

document.onkeydown = (event) => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    focusLookup();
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
