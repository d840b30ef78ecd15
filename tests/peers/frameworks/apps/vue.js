export const Shop = {
  data: () => ({ count: 0 }),
  template: `<main><section id="hero"><h1>Coffee</h1><p id="cart">In cart: {{ count }}</p>
    <p id="total">Total of <b>{{ count }}</b> items</p>
    <button id="hero-cta" :class="['cta', { busy: count % 2 }]" @click="count++"><span v-if="count % 2"></span>Buy now</button>
    </section><aside v-if="count % 2 === 0" id="promo">Free delivery</aside>
    <ul><li v-for="at in count + 2" :key="count + 2 - at">Item {{ count + 2 - at }}</li></ul>
    <form @submit.prevent="count++"><input id="phone" required><button id="send">Send</button></form>
    <footer>Bramble</footer></main>`,
};
