// The address, which holds the screen, its filters and the open image. The history holds how far it was scrolled.

export function address() {
  const [name, query] = location.hash.slice(2).split(/\?(.*)/s);
  return { name, query: new URLSearchParams(query) };
}

/** A value that is null or undefined is left out. */
export function linkTo(name, values = {}) {
  return `#/${name}?${new URLSearchParams(Object.entries(values).filter(([, value]) => value != null))}`;
}

export const savedScroll = () => history.state?.scroll ?? 0;

export function saveScroll() {
  history.replaceState({ scroll: scrollY }, "");
}

/** Change the address with no new drawing of the screen. Back returns from it unless it `replaces` the last. */
export function note(link, replaces = false) {
  if (link === location.hash) return;
  saveScroll();
  history[replaces ? "replaceState" : "pushState"]({ scroll: scrollY }, "", link);
}
