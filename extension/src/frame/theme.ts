// Light or dark, as JupyterLab, VS Code or Colab has it, and otherwise as the system has it.

function scheme(): string {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  if (jpThemeLight) return jpThemeLight === "true" ? "light" : "dark";
  if (vscodeThemeKind) return vscodeThemeKind.endsWith("light") ? "light" : "dark";
  const colab = document.documentElement.getAttribute("theme");
  return colab === "light" || colab === "dark" ? colab : "light dark";
}

/** Returns the function that stops following. */
export function followTheme(element: HTMLElement): () => void {
  const apply = () => element.style.setProperty("color-scheme", scheme());
  const observer = new MutationObserver(apply);
  for (const root of [document.documentElement, document.body]) observer.observe(root, { attributes: true });
  apply();
  return () => observer.disconnect();
}
