for (const heading of document.querySelectorAll("th")) heading.addEventListener("click", () => {
  const sign = heading.ariaSort === "descending" ? 1 : -1, body = document.querySelector("tbody");
  const text = row => row.cells[heading.cellIndex]?.matches("[colspan]") ? "" : row.cells[heading.cellIndex]?.innerText.trim() ?? "";
  const order = (a, b) => heading.matches(".number") ? a - b : a.localeCompare(b, undefined, {numeric: true});
  for (const other of document.querySelectorAll("th")) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  body.append(...[...body.rows].sort((a, b) => !text(a) - !text(b) || sign * order(text(a), text(b))));
});
