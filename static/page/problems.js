// Showing what went wrong, where the reader can see it.

const OUTAGE_POLL_MS = 1000;
const OUTAGE = "The server cannot be reached. Nothing you wrote is lost; try again.";

/** Shows each text in the place with its id, and empties the others. @param {(id: string) => string | null | undefined} textFor */
export function showProblems(textFor) {
  for (const problem of document.querySelectorAll(".problem")) {
    problem.textContent = textFor(problem.id) ?? "";
    if (problem.textContent) problem.closest("details")?.setAttribute("open", "");
    const field = document.querySelector(`#new [aria-describedby~="${problem.id}"]`);
    if (field) field.ariaInvalid = problem.textContent ? "true" : null;
  }
}

/** Shows one problem with what `control` did. On a phone the panel is either closed or over all else. @param {Element} control @param {string} text */
export function showProblem(control, text) {
  const panel = document.getElementById("panel");
  const isInPanel = panel?.matches(":popover-open") || (panel?.contains(control) && panel.checkVisibility());
  showProblems((id) => (id === (isInPanel ? "problem-panel" : "problem") ? text : ""));
}

/** Says that the server cannot be reached, for as long as that is so. @param {Element} control */
export async function reportOutage(control) {
  showProblem(control, OUTAGE);
  const isShown = () => [...document.querySelectorAll(".problem")].some((problem) => problem.textContent === OUTAGE);
  do await new Promise((resolve) => setTimeout(resolve, OUTAGE_POLL_MS));
  while (isShown() && !(await fetch("/healthz").catch(() => null))?.ok);
  if (isShown()) showProblems(() => "");
}
