<script>
  let count = $state(0);
  const items = $derived(Array.from({ length: count + 2 }, (_, at) => at).reverse());
</script>

<main>
  <section id="hero">
    <h1>Coffee</h1>
    <p id="cart">In cart: {count}</p>
    <p id="total">Total of <b>{count}</b> items</p>
    <button id="hero-cta" class={count % 2 ? "cta busy" : "cta"} onclick={() => count++}>{#if count % 2}<span></span>{/if}Buy now</button>
  </section>
  {#if count % 2 === 0}<aside id="promo">Free delivery</aside>{/if}
  <ul>{#each items as at (at)}<li>Item {at}</li>{/each}</ul>
  <form onsubmit={(event) => event.preventDefault() ?? count++}><input id="phone" required /><button id="send">Send</button></form>
  <footer>Bramble</footer>
</main>
