// A team's connection: its label on the canvas, the form with its keys, and what they will do.

import { choice, h, input } from "./dom.js";

/** @import { Wiring } from "./types.js" */

const TRIGGERS = ["on-complete", "on-idle", "on-keyword", "always"];
const TRANSFORMS = ["full-output", "raw", "prompt-wrap", "summary", "ai-routing"];
const NUMBERS = ["idle_seconds", "lines", "max_rounds", "cooldown_seconds"];

/**
 * The lines of its label: when it fires and with what, and its guards.
 * @param {Partial<Wiring>} keys
 */
export function labelLines(keys) {
  const trigger = keys.keyword ? `on “${keys.keyword}”` : keys.trigger;
  return [
    keys.transform === "full-output" ? `${trigger}` : `${trigger} · ${keys.transform}`,
    `max ${keys.max_rounds} · ${keys.cooldown_seconds} s apart`,
    ...(keys.stop_keyword ? [`stops on “${keys.stop_keyword}”`] : []),
  ];
}

/**
 * @param {string} from
 * @param {string} to
 * @param {Partial<Wiring>} keys
 * @param {boolean} inLoop
 */
export function sentence(from, to, keys, inLoop) {
  const when = {
    "on-complete": `When ${from} has finished`,
    "on-idle": `When ${from} has been quiet for ${keys.idle_seconds} s or has finished`,
    "on-keyword": `Only when ${from}'s output contains “${keys.keyword || "…"}”`,
    "always": `Whenever ${from} has new output`,
  }[keys.trigger ?? ""];
  const what = {
    "full-output": "that output",
    "raw": `its last ${keys.lines} lines`,
    "prompt-wrap": "the template with that output filled in",
    "summary": `a summary of it by ${keys.agent}`,
    "ai-routing": `a prompt that ${keys.agent} writes from it`,
  }[keys.transform ?? ""];
  const often = keys.max_rounds === 1 ? "once" : `${keys.max_rounds} times, ${keys.cooldown_seconds} s apart or more`;
  const said = [`${when}, ${to} gets ${what}: at most ${often}.`];
  if (keys.stop_keyword) said.push(`If ${from}'s verdict is “${keys.stop_keyword}”, ${to} gets nothing${inLoop ? " and the loop ends well" : ""}.`);
  if (keys.stop_keyword && inLoop) said.push("If the rounds run out first, the card fails.");
  if (inLoop && keys.keyword) said.push(`An answer without “${keys.keyword}” ends the loop as a success, even a rejection. To go on until ${from} approves, use on-complete with a stop keyword.`);
  return said.join(" ");
}

/**
 * The keys among a form's values.
 * @param {Record<string, string>} values
 * @returns {Partial<Wiring>}
 */
export function keysOf(values) {
  const keys = Object.entries(values).filter(([name]) => name !== "from" && name !== "to");
  return Object.fromEntries(keys.map(([name, value]) => [name, NUMBERS.includes(name) ? Number(value) : value]));
}

/**
 * The fields for all keys. One that the trigger or the transform has no use for is hidden, and is not sent.
 * @param {Partial<Wiring>} keys
 * @param {string[]} agents
 * @param {(values: Record<string, string>) => string} explain
 * @param {HTMLElement[]} ends The fields that choose its agents, for a new connection.
 */
export function connectionFields(keys, agents, explain, ends = []) {
  const among = (/** @type {string[]} */ names) => names.map((name) => /** @type {[string, string]} */ ([name, name]));
  const count = (/** @type {string} */ label, /** @type {string} */ name, /** @type {number} */ value, /** @type {number[]} */ [min, max], step = "1") =>
    input(label, { name, type: "number", value, min, max, step, required: true });
  /** @type {[key: string, choices: string[], field: HTMLElement][]} */
  const optional = [
    ["trigger", ["on-keyword"], input("Fire only on the keyword", { name: "keyword", value: keys.keyword ?? "", required: true })],
    ["trigger", ["on-idle"], count("Idle, in seconds", "idle_seconds", keys.idle_seconds ?? 8, [0.01, 3600], "any")],
    ["transform", ["raw"], count("Lines", "lines", keys.lines ?? 50, [1, 10000])],
    ["transform", ["prompt-wrap"], h("label", { class: "whole" }, "Template", h("textarea", { name: "template", rows: 3, required: true }, keys.template ?? "{output}"))],
    ["transform", ["summary", "ai-routing"], choice("Agent", "agent", among(agents), keys.agent ?? undefined)],
  ];
  const dependingOn = (/** @type {string} */ name) => optional.filter(([key]) => key === name).map(([, , field]) => field);
  const outcome = h("p", { class: "outcome whole", "aria-live": "polite" });
  const fields = h("div", { class: "fields", input: update }, ends,
    h("div", { class: "fields whole" }, choice("Trigger", "trigger", among(TRIGGERS), keys.trigger ?? undefined), dependingOn("trigger")),
    h("div", { class: "fields whole" }, choice("Transform", "transform", among(TRANSFORMS), keys.transform ?? undefined), dependingOn("transform")),
    h("div", { class: "whole" }, input("Stop keyword", { name: "stop_keyword", value: keys.stop_keyword ?? "", placeholder: "The verdict that ends a loop, such as LGTM" })),
    count("Max rounds", "max_rounds", keys.max_rounds ?? 5, [1, 20]),
    count("Cooldown, in seconds", "cooldown_seconds", keys.cooldown_seconds ?? 3, [0, 30], "any"),
    outcome);

  function update() {
    const controls = /** @type {HTMLInputElement[]} */ ([...fields.querySelectorAll("[name]")]);
    const values = () => Object.fromEntries(controls.filter((it) => !it.disabled).map((it) => [it.name, it.value]));
    for (const [key, choices, field] of optional) {
      field.hidden = !choices.includes(values()[key]);
      field.querySelector("[name]")?.toggleAttribute("disabled", field.hidden);
    }
    outcome.textContent = explain(values());
  }
  update();
  return fields;
}
