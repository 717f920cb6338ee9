// Marks a source line with its PTX, and scrolls each listing to them.
function choose(row) {
  const section = row.closest("section");
  for (const other of section.querySelectorAll("tr[data-line]")) {
    other.classList.toggle("chosen", other.dataset.line === row.dataset.line);
  }
  for (const listing of section.querySelectorAll(".listing")) {
    const first = listing.querySelector(".chosen.fault") ?? listing.querySelector(".chosen");
    if (first && !listing.contains(row)) listing.scrollTop = first.offsetTop - listing.clientHeight / 2;
  }
}

function follow() {
  const row = document.getElementById(location.hash.slice(1));
  if (row?.dataset.line) choose(row);
}

for (const listing of document.querySelectorAll(".listing")) {
  const fault = listing.querySelector(".fault");
  if (fault) listing.scrollTop = fault.offsetTop - listing.clientHeight / 2;
}
addEventListener("click", (event) => {
  const row = event.target.closest("tr[data-line]");
  if (row) choose(row);
});
addEventListener("hashchange", follow);
follow();
