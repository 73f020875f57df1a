// Pages describe their elements, and `patch` changes only what differs, so an update keeps the focus, the selection
// and the scrolling. A string only ever becomes a text node or an attribute's value.

/** @typedef {{tag: string, props: Record<string, any>, children: Child[]}} Shape */
/** @typedef {Shape | string | number | boolean | null | undefined | ChildList} Child */
/** @typedef {Array<Child>} ChildList */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Shape>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `td.number`.
 * @param {Record<string, any> | null} [props] Attributes, `on…` handlers, a `style` object, and a `key` among siblings.
 * @param {Child[]} children
 * @returns {Shape}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children };
}

/**
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  const wanted = flatten(content);
  const keys = new Set(wanted.map((child) => (typeof child === "string" ? undefined : child.props.key)));
  /** @type {Map<unknown, ChildNode>} */
  const keyed = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.props.key;
    if (key === undefined) continue;
    if (keys.has(key)) keyed.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const child of wanted) {
    const node = reusable(child, next, keyed) ?? create(child, parent);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (typeof child !== "string") update(/** @type {HTMLElement} */ (node), child);
    else if (node instanceof Text) rewrite(node, child);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

/**
 * @param {Child} content
 * @returns {(Shape | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (content == null || typeof content === "boolean" || content === "") return [];
  return [typeof content === "object" ? content : String(content)];
}

/**
 * @param {Shape | string} child
 * @param {ChildNode | null} next
 * @param {Map<unknown, ChildNode>} keyed
 */
function reusable(child, next, keyed) {
  if (typeof child === "string") return next instanceof Text ? next : null;
  const node = child.props.key === undefined ? next : keyed.get(child.props.key);
  const before = node && drawn.get(node);
  return before?.tag === child.tag && before.props.key === child.props.key ? node : null;
}

/**
 * @param {Shape | string} child
 * @param {Element} parent
 */
function create(child, parent) {
  if (typeof child === "string") return new Text();
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

/**
 * @param {Text} node
 * @param {string} text
 */
function rewrite(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

/**
 * @param {HTMLElement} element
 * @param {Shape} shape
 */
function update(element, shape) {
  const before = drawn.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...shape.props })) {
    const value = shape.props[name];
    if (name === "key" || (value === before[name] && name !== "value")) continue;
    if (name.startsWith("on")) Object.assign(element, { [name]: value ?? null });
    else if (name === "style") restyle(element, before.style, value);
    else if (name === "value" && element instanceof HTMLInputElement) fill(element, value);
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  drawn.set(element, shape);
  patch(element, shape.children);
}

/**
 * @param {HTMLInputElement} input
 * @param {string} value
 */
function fill(input, value) {
  if (input !== document.activeElement) input.value = value;
}

/**
 * The security policy forbids the `style` attribute, but not single properties.
 * @param {HTMLElement} element
 * @param {Record<string, string>} before
 * @param {Record<string, string>} after
 */
function restyle(element, before = {}, after = {}) {
  for (const name of Object.keys({ ...before, ...after })) element.style.setProperty(name, after[name] ?? "");
}
