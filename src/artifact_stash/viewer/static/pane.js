// The main pane, which shows one thing at a time.

const pane = document.getElementById("detail");
let showing = new AbortController();
let revealedAt = null; // how far the page was scrolled to show the pane

// Returns a function that shows something else, unless the view has moved on by then. Its `signal`
// says when that happens.
export function showInDetail(...nodes) {
  showing.abort();
  const { signal } = (showing = new AbortController());
  pane.replaceChildren(...nodes);
  return Object.assign((...later) => !signal.aborted && (pane.replaceChildren(...later), true), { signal });
}

// In a narrow window it lies below the lists.
export function revealDetail() {
  if (pane.getBoundingClientRect().top > innerHeight / 3) scrollToPane();
}

function scrollToPane() {
  pane.scrollIntoView();
  revealedAt = scrollY;
}

// A list that loads later than the pane would push it out of view.
new ResizeObserver(() => scrollY === revealedAt && scrollToPane()).observe(document.querySelector("nav"));

// The label of the control in the pane that has the focus, so that its successor can be given it.
export const focusedLabel = () => (pane.contains(document.activeElement) ? document.activeElement.ariaLabel : null);

export function refocus(label) {
  if (label) [...pane.querySelectorAll("select, input")].find((control) => control.ariaLabel === label)?.focus();
}
