// One artifact: its facts, its buttons and its preview.

import { again, follow, go, note, opening } from "./address.js";
import { artifactPath, getJSON, pagePath, request } from "./api.js";
import { compareForm, showComparison } from "./compare.js";
import { bar, button, element, failure, notice, waiting } from "./dom.js";
import { count, scopeLabel, shortId, size } from "./format.js";
import { showSearch } from "./grep.js";
import { artifactRow } from "./navigation.js";
import { focusedLabel, refocus, revealDetail, showInDetail } from "./pane.js";
import { idsIn } from "./pasted.js";
import { preview } from "./preview.js";
import { stateView } from "./state.js";

const MOST_LISTED = 1000;
const LARGEST_VERIFIED_UNASKED = 8 * 1024 * 1024;
const moment = (time) => time.replace("T", " ").replace(/(\.\d+)?\+00:00$/, " UTC");
let focusToKeep; // through quick changes, between which no control is there to hold it

export async function showDetail(view) {
  document.title = view.id ? `${view.id} · artifact-stash` : "artifact-stash";
  const fill = view.id ? showArtifact : view.pasted ? showPasted : view.grep ? showSearch : (view.ids || view.ending) && showSeveral;
  if (!fill) {
    showInDetail(notice("Choose an artifact", "Pick one from the list, search them all, or paste a ref or a saved state."));
    return;
  }
  focusToKeep = focusedLabel() ?? (document.activeElement === document.body ? focusToKeep : null);
  const show = showInDetail(waiting(again));
  revealDetail();
  try {
    await fill(view, Object.assign((...nodes) => show(...nodes) && (refocus(focusToKeep), true), show));
  } catch (error) {
    const absent = error.status === 404;
    show(failure(absent ? "No such artifact" : "Cannot open it", error, !absent && again));
  }
}

async function showPasted({ pasted }, show) {
  const ids = idsIn(pasted);
  let value;
  try {
    ({ value } = await (await request("page/pasted", { method: "POST", body: pasted })).json());
  } catch (error) {
    if (error.status !== 400 || !ids.length) throw error;
    return showSeveral({ ids: ids.join(","), why: `${error.message} These are the ids in it.` }, show);
  }
  const list = ids.length > 0 && follow(element("a", { className: "button" }, `List the ${count(ids.length, "artifact")} that it names`), opening({ ids: ids.join(",") }));
  show(element("section", { className: "preview", ariaLabel: "Preview" }, bar("Saved state, as pasted", list), stateView(value)));
}

const describe = (id) => Promise.all([getJSON(artifactPath(id, "stat")), getJSON(pagePath(id, "summary"))]);

async function showSeveral({ ids, ending, why }, show) {
  const row = (id) =>
    describe(id).then(
      ([stat, summary]) => ({ ...stat, ...stat.ref, ...summary }),
      (error) => ({ artifact_id: id, error: error.message }),
    );
  const given = ids?.split(",") ?? [];
  if (given.length > MOST_LISTED) why = `These are the first of ${count(given.length, "id")}.`;
  const rows = ids ? await Promise.all(given.slice(0, MOST_LISTED).map(row)) : (await getJSON("page/rows", { ending })).artifacts;
  if (!rows.length) throw Object.assign(new Error(`No id ends in ${ending}.`), { status: 404 });
  const list = element("ul", {}, ...rows.map((entry) => element("li", {}, artifactRow(entry))));
  const title = element("h2", {}, count(rows.length, "artifact"));
  if (show(element("section", { className: "several scroll" }, title, why && bar(why), list)) && ending && rows.length === 1) {
    note(opening({ id: rows[0].artifact_id }));
    again();
  }
}

// Returns the name that is open, with a choice of its versions and of one to compare with.
function versionChoices(versions, { name, version, against }) {
  const label = (entry) => `Version ${entry.version} · ${size(entry.size_bytes)} · ${moment(entry.created_at)}`;
  const options = (chosen) =>
    versions.map((entry) => element("option", { value: entry.version, selected: `${entry.version}` === chosen }, label(entry)));
  const choice = element("select", { ariaLabel: "Version" }, ...options(version));
  choice.onchange = () => {
    const id = versions[choice.selectedIndex].artifact_id;
    go({ id, version: choice.value, at: null, line: null, match: null, change: null });
  };
  const none = element("option", { value: "" }, "Compare with…");
  const other = element("select", { ariaLabel: "Compare with version" }, none, ...options(against));
  other.onchange = () => go({ against: other.value, change: null });
  return element("div", { className: "title versions" }, element("h2", {}, name), choice, versions.length > 1 && other);
}

async function showArtifact(view, show) {
  const { id, scope, key, name, version, against } = view;
  const stat = await getJSON(artifactPath(id, "stat"));
  const body = element("section", { className: "preview", ariaLabel: "Preview" });
  const failed = (error) => body.replaceChildren(failure("Cannot read the data", error, again));
  const summary = await getJSON(pagePath(id, "summary"), { name }).catch(failed);
  const top = heading(stat, summary, failed, name);
  const versions = name ? (await getJSON("page/names", { scope, key, name })).versions.reverse() : [];
  if (name) top.prepend(versionChoices(versions, view));
  // `against` is a version's number or an id. An id could not name a version, since equal ones are one artifact.
  const otherVersion = versions.find((entry) => `${entry.version}` === against);
  if (summary && !/image|binary/.test(summary.kind)) top.querySelector(".facts").append(compareForm(otherVersion ? "" : against));
  if (!summary) return show(top, body);
  if (show.signal.aborted) return;
  if (!against) {
    // The preview makes its controls at once, so that the one that had the focus can be given it again.
    const filled = preview(stat.ref, summary, body, failed).catch(failed);
    show(top, body);
    return filled;
  }
  body.append(waiting());
  show(top, body);
  const from = otherVersion ? { id: otherVersion.artifact_id, label: `version ${against}` } : { id: against, label: shortId(against) };
  await showComparison(from, { id, label: version ? `version ${version}` : "this one" }, body);
}

// What is small is verified as it opens. What is large, on request or with its download.
function verification(ref) {
  const node = element("span", { className: "verdict", ariaLive: "polite" });
  const say = (kind, ...parts) => ((node.className = `verdict ${kind}`), node.replaceChildren(...parts));
  let outcome;
  async function verify() {
    say("muted", "Verifying…");
    try {
      const { verified } = await getJSON(artifactPath(ref.artifact_id, "verify"));
      say(verified ? "good" : "muted", verified ? "Verified" : "The size is right, and no SHA-256 is on record");
    } catch (error) {
      const isDamage = error.status === 500;
      outcome = isDamage && error;
      say("bad", `${isDamage ? "Damaged" : "Cannot verify"}: ${error.message} `, button("Verify again", verify));
    }
  }
  if (ref.size_bytes <= LARGEST_VERIFIED_UNASKED) verify();
  else say("muted", "Not verified ", button("Verify", verify));
  return { node, damage: () => outcome, ensure: () => node.querySelector("button") && verify() };
}

function heading(stat, summary, failed, savedAs) {
  const { ref } = stat;
  const fact = (name, value) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  const scope = stat.scope ? button(stat.scope, () => go({ scope: stat.scope, key: null, rows: null })) : scopeLabel(stat);
  const created = moment(stat.created_at);
  const metadata = Object.entries(ref.metadata).map(([name, value]) =>
    fact(name, typeof value === "string" ? value : JSON.stringify(value)),
  );
  const check = verification(ref);
  function saving(label, href, name) {
    const onclick = (event) => {
      if (!check.damage()) return void check.ensure();
      event.preventDefault();
      failed(new Error(`It cannot be downloaded. ${check.damage().message}`));
    };
    return element("a", { className: "button", href, download: name, onclick }, label);
  }
  const id = ref.artifact_id;
  const download = saving("Download", artifactPath(id, "data"), savedAs ?? id + (summary?.extension ?? ""));
  const picture = summary?.picture_extension && saving("Save the picture", pagePath(id, "image"), id + summary.picture_extension);
  const facts = [fact("Type", ref.media_type), fact("Size", size(ref.size_bytes)), fact("Created", created || "unknown")];
  return element(
    "section",
    { className: "heading" },
    element("div", { className: "title" }, element("h2", {}, ref.artifact_id), copyButton(ref), download, picture),
    element("dl", { className: "facts" }, ...facts, fact("Scope", scope ?? "none"), fact("Content", check.node)),
    element("dl", { className: "metadata", ariaLabel: "Metadata", tabIndex: 0 }, ...metadata),
  );
}

function copyButton(ref) {
  const text = JSON.stringify(ref);
  const node = button("Copy ref", async () => {
    try {
      await navigator.clipboard.writeText(text);
      node.textContent = "Copied";
      setTimeout(() => (node.textContent = "Copy ref"), 1500);
    } catch {
      prompt("Copy the ref:", text); // plain HTTP on another machine has no clipboard
    }
  });
  node.ariaLive = "polite";
  return node;
}
