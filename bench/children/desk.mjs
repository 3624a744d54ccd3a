export default (text, ctx) => `${ctx.name}: ${text}`;
