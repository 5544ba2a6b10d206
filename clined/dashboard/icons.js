// Line icons on a grid of 24.

const PATHS = {
  sessions: "M4 5h16v11H10l-4 4v-4H4z",
  inbox: "M4 13l2-8h12l2 8v6H4zM4 13h5l1 2h4l1-2h5",
  schedules: "M12 4a8 8 0 100 16 8 8 0 000-16zM12 8v4l3 2",
  cost: "M6 19v-6M12 19V5M18 19v-9",
  plus: "M12 5v14M5 12h14",
  search: "M11 5a6 6 0 100 12 6 6 0 000-12zM20 20l-4.5-4.5",
  back: "M14 6l-6 6 6 6",
  next: "M10 6l6 6-6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  terminal: "M5 7l5 5-5 5M13 17h6",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  edit: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
  tool: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  team: "M9 5a3 3 0 100 6 3 3 0 000-6zM3 19a6 5 0 0112 0M16 5a3 3 0 010 6M18 14.5a6 5 0 013 4.5",
  check: "M5 13l4 4L19 7",
  settings: "M4 8h9M17 8h3M4 16h3M11 16h9M15 5v6M9 13v6",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
