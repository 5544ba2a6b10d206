// Builds elements. A string only ever becomes a text node or a property: nothing is parsed as HTML.

/** `h("a.row.open", { href }, ...children)`. Children may nest in arrays; falsy ones are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (value == null) continue;
    if (name.includes("-") || name === "role" || name === "list") element.setAttribute(name, value);
    else element[name] = value;
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

const FOCUSABLE = "a[href], button, input, textarea, summary";
const drawn = new WeakMap();
const controls = (element) => [element, ...element.querySelectorAll(FOCUSABLE)];

/**
 * Makes `parent` show `items`, redrawing only those whose `version` changed, so that a refresh
 * disturbs neither focus, selection nor what is being typed.
 */
export function sync(parent, items, keyOf, draw, version = JSON.stringify) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  let refocus;
  for (const item of items) {
    const [key, stamp] = [keyOf(item), version(item)];
    const old = before.get(key);
    const entry = old?.stamp === stamp ? old : { stamp, element: draw(item) };
    if (old?.element.contains(document.activeElement)) {
      refocus = controls(entry.element)[controls(old.element).indexOf(document.activeElement)];
    }
    after.set(key, entry);
  }
  for (const [key, old] of before) if (after.get(key) !== old) old.element.remove();
  let next = parent.firstChild;
  for (const { element } of after.values()) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
  refocus?.focus({ preventScroll: true });
  drawn.set(parent, after);
}

/** Like `sync`, for an element that shows one value. */
export const show = (parent, value, draw) => sync(parent, [value], () => "only", draw);
