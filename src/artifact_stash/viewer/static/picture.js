// A picture, which fits the pane until it is clicked.

import { pagePath } from "./api.js";
import { element, failure } from "./dom.js";

export function picture(id, isEncoded) {
  const image = element("img", { src: pagePath(id, "image"), alt: "The stored image" });
  const zoom = element("button", { type: "button", ariaLabel: "Full size", ariaPressed: "false" }, image);
  const view = element("div", { className: "image" }, zoom);
  const label = element("span", { ariaLive: "polite" }, "A picture");
  const isFullSize = () => zoom.ariaPressed === "true";

  function describe() {
    const measures = `${image.naturalWidth.toLocaleString()} × ${image.naturalHeight.toLocaleString()} pixels`;
    const hint = isFullSize() ? "Click it to fit the window" : "Click it for full size";
    label.textContent = `${measures}${isEncoded ? ", decoded from base64" : ""}. ${hint}`;
  }

  // Changes the size, and keeps the clicked point under the pointer.
  function toggle(event) {
    const before = image.getBoundingClientRect();
    zoom.ariaPressed = String(!isFullSize());
    describe();
    const isByKeyboard = event.detail === 0;
    if (isByKeyboard) return;
    const after = image.getBoundingClientRect();
    const scale = after.width / before.width;
    view.scrollLeft += after.left + (event.clientX - before.left) * scale - event.clientX;
    view.scrollTop += after.top + (event.clientY - before.top) * scale - event.clientY;
  }

  zoom.onclick = toggle;
  image.onload = describe;
  image.onerror = () => {
    const error = new Error("The picture is damaged, or this browser cannot show it.");
    view.replaceChildren(failure("Cannot show the picture", error));
  };
  return { label, view };
}
