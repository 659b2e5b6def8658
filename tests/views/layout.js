// Appended to a report in the browser. Replaces the page with what a reader sees, as JSON.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const box = (element) => element.getBoundingClientRect();
const colour = (element) => getComputedStyle(element).backgroundColor;

function step(row) {
  const cell = row.querySelector(".step"), arrow = row.querySelector(".arrow");
  const head = arrow && getComputedStyle(arrow, "::after");
  return {
    side: box(cell).right <= box(row.querySelector(".lines")).left + 2 ? "left" : "right",
    title: cell.querySelector("b").innerText,
    details: cell.querySelector("div").innerText,
    marked: colour(cell) !== colour(row),
    arrow: arrow && `${arrow.innerText} ${head.borderLeftWidth === "11px" ? "->" : "<-"}`,
  };
}

function bar(group) {
  const shape = box(group.querySelector("rect")), label = box(group.querySelector("text"));
  return {
    kind: group.getAttribute("class"),
    label: group.textContent,
    left: Math.round(shape.left),
    right: Math.round(shape.right),
    label_fits: label.left >= shape.left && label.right <= shape.right,
  };
}

document.documentElement.textContent = JSON.stringify({
  verdict: document.querySelector("h1").innerText,
  order: all("body > header, body > section")
    .sort((a, b) => box(a).top - box(b).top).map((part) => part.id || "verdict"),
  overflows: document.documentElement.scrollWidth > window.innerWidth,
  outside: all("[src], link, [href]:not([href^='#'])").length + performance.getEntriesByType("resource").length,
  broken_links: all("a").filter((link) => !document.getElementById(link.hash.slice(1))).length,
  ends: all(".sequence th:nth-child(even)").map((heading) => heading.innerText),
  steps: all(".sequence tbody tr:not(.left-out)").map(step),
  bars: all(".region g").map(bar),
  links: Object.fromEntries(all(".matrix td").map((cell) => [cell.title, `${cell.className} ${cell.innerText}`.trim()])),
  hosts: document.getElementById("hosts").innerText,
  processes: all("#processes td").map((cell) => cell.innerText),
});
