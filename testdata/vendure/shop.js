// Runs an empty Vendure shop in memory, on a free loopback port. It prints its URL when it is ready,
// and exits when its standard input is closed.
process.env.VENDURE_DISABLE_TELEMETRY = "true";
const { bootstrap, DefaultLogger, LogLevel, PaymentMethodHandler, Populator } = require("@vendure/core");

// Each payment method stands for one way in which a payment provider can answer a refund.
const refunders = {
  settles: () => ({ state: "Settled" }),
  fails: () => ({ state: "Failed" }),
  delays: () => ({ state: "Pending" }),
  crashes: () => {
    throw new Error("The payment provider timed out.");
  },
  manual: undefined,
};

const handlers = Object.entries(refunders).map(([code, createRefund]) => new PaymentMethodHandler({
  code,
  description: [{ languageCode: "en", value: code }],
  args: {},
  createPayment: (_context, _order, amount) => ({ amount, state: "Settled" }),
  settlePayment: () => ({ success: true }),
  createRefund,
}));

async function main() {
  const app = await bootstrap({
    apiOptions: { hostname: "127.0.0.1", port: 0 },
    authOptions: { tokenMethod: "bearer", superadminCredentials: { identifier: "owner", password: process.env.OWNER_PASSWORD } },
    dbConnectionOptions: { type: "sqljs", synchronize: true },
    paymentOptions: { paymentMethodHandlers: handlers },
    logger: new DefaultLogger({ level: LogLevel.Error }),
  });
  await app.get(Populator).populateInitialData({
    defaultLanguage: "en",
    defaultZone: "World",
    countries: [{ name: "United States", code: "US", zone: "World" }],
    taxRates: [{ name: "None", percentage: 0 }],
    shippingMethods: [{ name: "Free", price: 0 }],
    paymentMethods: handlers.map(({ code }) => ({ name: code, handler: { code, arguments: [] } })),
    collections: [],
  });
  console.log(`http://127.0.0.1:${app.getHttpServer().address().port}`);
}

process.stdin.on("end", () => process.exit(0)).resume();
main().catch((error) => {
  console.error(error);
  process.exit(1);
});
