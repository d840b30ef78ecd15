import { Suspense, createElement as h, lazy, useState } from "react";

function Shop() {
  const [count, setCount] = useState(0);
  const busy = count % 2 === 1;
  const add = () => setCount(count + 1);
  const items = Array.from({ length: count + 2 }, (_, at) => h("li", { key: at }, `Item ${at}`));
  return h(
    "main",
    null,
    h(
      "section",
      { id: "hero" },
      h("h1", null, "Coffee"),
      h("p", { id: "cart" }, "In cart: ", count),
      h("p", { id: "total" }, "Total of ", h("b", null, count), " items"),
      h("button", { id: "hero-cta", className: busy ? "cta busy" : "cta", onClick: add }, busy && h("span"), "Buy now"),
    ),
    !busy && h("aside", { id: "promo" }, "Free delivery"),
    h("ul", null, items.reverse()),
    h(
      "form",
      { onSubmit: (event) => event.preventDefault() ?? add() },
      h("input", { id: "phone", required: true }),
      h("button", { id: "send" }, "Send"),
    ),
    h("footer", null, "Bramble"),
  );
}

export const shop = h(Shop);

/** In a boundary that a browser hydrates well after the root. */
export function shopInBoundary(isServer) {
  const later = () => new Promise((resolve) => setTimeout(resolve, 400, { default: Shop }));
  return h("div", null, h(Suspense, null, h(isServer ? Shop : lazy(later))));
}
