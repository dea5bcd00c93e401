// A stepper whose data is deflated JSON in Base64. stepper.html defines both element names.
async function decompressText(base64Text) {
  const bytes = Uint8Array.from(atob(base64Text), character => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

customElements.define(ELEMENT_NAME, class extends customElements.get(BASE_ELEMENT_NAME) {
  async connectedCallback() {
    const base64Text = this.querySelector("script")?.textContent;
    if (this.shadowRoot || !base64Text) return super.connectedCallback();
    const jsonText = await decompressText(base64Text);
    // JupyterLab replaces each script element after it has attached an output.
    const dataElement = this.querySelector("script");
    dataElement.textContent = jsonText;
    super.connectedCallback();
    // The JSON is not escaped for HTML, so it must not be in the page when the page is saved.
    dataElement.textContent = base64Text;
  }
});
