/* global document */

export const markup = `<main><section id="hero"><h1>Coffee</h1><p id="cart">In cart: 0</p>
  <p id="total">Total of <b>0</b> items</p><button id="hero-cta" class="cta">Buy now</button></section>
  <aside id="promo">Free delivery</aside><ul><li>Item 1</li><li>Item 0</li></ul>
  <form><input id="phone" required><button id="send">Send</button></form><footer>Bramble</footer></main>`;

/** As handwritten pages do, it finds its nodes once and keeps them. */
export function start() {
  const [cta, cart, total, promo, list, form] = ["#hero-cta", "#cart", "#total b", "#promo", "ul", "form"].map(
    (selector) => document.querySelector(selector),
  );
  const [label, amount, spinner] = [cta.firstChild, cart.firstChild, document.createElement("span")];
  let count = 0;
  const add = (event) => {
    event.preventDefault();
    const busy = ++count % 2 === 1;
    [amount.data, total.textContent, promo.hidden] = [`In cart: ${count}`, count, busy];
    cta.className = busy ? "cta busy" : "cta";
    if (busy) cta.insertBefore(spinner, label);
    else spinner.remove();
    list.insertAdjacentHTML("afterbegin", `<li>Item ${count + 1}</li>`);
  };
  cta.addEventListener("click", add);
  form.addEventListener("submit", add);
}
