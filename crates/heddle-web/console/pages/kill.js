// Kills an app through Hadoop's REST route, after asking.

import { address, request, visitor } from "../api.js";
import { h } from "../dom.js";
import { redraw, reload } from "../route.js";

let user = visitor.name;
let refusal = "";

/**
 * @param {import("./apps.js").AppRow} app
 * @param {boolean} takesName Whether the RM believes a name, for want of a login.
 */
export function killButton(app, takesName) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    kill(app.id);
  };
  const oninput = (/** @type {any} */ event) => (user = event.target.value);
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "kill-title" }, "Kill this app?"),
    h("p", null, "Every container of ", h("bdi", null, app.name), " is stopped, and the app is not tried again."),
    takesName &&
      h("label", null, "Your user name", h("input", { required: true, value: user, autocapitalize: "off", oninput })),
    h(
      "p.muted",
      null,
      "Its owner, ",
      h("bdi", null, app.user),
      ", may kill it, and so may its queue's administrators.",
    ),
    h("p.alarm", { role: "alert" }, refusal),
    h("div.controls", null, [
      h("button", { type: "button", onclick: () => dialog()?.close() }, "Cancel"),
      h("button.danger", null, "Kill the app"),
    ]),
  );
  return [
    h("button.danger", { key: "kill", onclick: open }, "Kill…"),
    h("dialog", { key: "dialog", "aria-labelledby": "kill-title" }, form),
  ];
}

function dialog() {
  return document.querySelector("dialog");
}

function open() {
  refusal = "";
  redraw();
  dialog()?.showModal();
}

/** @param {string} id */
async function kill(id) {
  const headers = { "Content-Type": "application/json", Accept: "application/json" };
  const url = address(`ws/v1/cluster/apps/${id}/state`, { "user.name": user.trim() });
  try {
    await request(url, { method: "PUT", headers, body: JSON.stringify({ state: "KILLED" }) });
  } catch (error) {
    refusal = /** @type {Error} */ (error).message;
    return redraw();
  }
  dialog()?.close();
  visitor.become(user.trim());
  reload();
}
