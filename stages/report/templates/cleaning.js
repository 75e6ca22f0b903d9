"use strict";
addEventListener("hashchange", () => {
  const target = document.getElementById(location.hash.slice(1));
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
});

document.getElementById("find")?.addEventListener("input", ({ target }) => {
  for (const part of document.querySelectorAll("[data-name]")) {
    part.hidden = !part.dataset.name.toLowerCase().includes(target.value.toLowerCase());
  }
});
