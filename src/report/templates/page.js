const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Pointing at a changed line lights up the other lines of its group, on both sides.
let litGroup;
document.addEventListener("mouseover", ({ target }) => {
  const group = target.closest(".row > [data-group]")?.dataset.group;
  if (group === litGroup) return;
  litGroup = group;
  all(".lit").forEach((line) => line.classList.remove("lit"));
  if (group) all(`[data-group="${group}"]`, target.closest(".diff")).forEach((line) => line.classList.add("lit"));
});

// A click shows a long line in full. The number of an access leads to its row in the diff.
document.addEventListener("click", ({ target }) => {
  const line = target.closest(".line, .row");
  if (!line || target.href || !getSelection().isCollapsed) return;
  const numbers = target.matches(".line > a") ? all(".row > :first-child > a", target.closest(".function")) : [];
  const row = numbers.find((number) => number.textContent === target.textContent)?.closest(".row");
  row?.scrollIntoView({ block: "center" });
  (row ?? line).classList.toggle("whole");
});

document.getElementById("filter")?.addEventListener("input", ({ target }) => {
  const wanted = target.value.toLowerCase();
  for (const name of all("h2")) name.closest(".function").hidden = !name.textContent.toLowerCase().includes(wanted);
});
