// Times, in the reader's own zone and words.

const formats = {
  thisYear: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }),
  day: new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }),
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" }),
};

/** @param {ParentNode} scope */
export function localiseTimes(scope) {
  for (const element of scope.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const minutes = (Date.now() - time.getTime()) / 60_000;
    let text = formats[time.getFullYear() === new Date().getFullYear() ? "thisYear" : "day"].format(time);
    if (minutes > -0.1 && minutes < 60) text = minutes < 1 ? "just now" : `${Math.floor(minutes)} min ago`;
    if (element.textContent !== text) element.textContent = text;
    element.title = formats.full.format(time);
  }
}
