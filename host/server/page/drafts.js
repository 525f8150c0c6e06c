// What has been typed but not sent outlasts Back and a reload.

/** @param {string} name */
export function draft(name) {
  const place = `draft ${name}`;
  /** @type {Record<string, string>} */
  let values = JSON.parse(sessionStorage.getItem(place) ?? "{}");
  return {
    /**
     * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control
     * @param {string} key @param {Control} control
     */
    keep(key, control) {
      const box = control instanceof HTMLInputElement && control.type === "checkbox" && control;
      if (Object.hasOwn(values, key)) {
        if (box) box.checked = Boolean(values[key]);
        else control.value = values[key];
      }
      control.addEventListener("input", () => {
        values[key] = box && !box.checked ? "" : control.value;
        sessionStorage.setItem(place, JSON.stringify(values));
      });
      return control;
    },
    /** @param {string} key */
    has: (key) => Object.hasOwn(values, key),
    clear() {
      values = {};
      sessionStorage.removeItem(place);
    },
  };
}
