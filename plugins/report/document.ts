import { z } from "zod";

const text = z.string();
const value = z.number().nullable();

/** `percent` takes fractions: 0.25 shows as 25.0%. */
const format = z.enum(["number", "percent"]).optional();

const Heading = z.strictObject({ type: z.literal("heading"), text });

/** Plain text. A blank line starts a paragraph. */
const Text = z.strictObject({ type: z.literal("text"), text });

const Figures = z.strictObject({
  type: z.literal("figures"),
  items: z.array(z.strictObject({ label: text, value: z.union([text, value]), format, note: text.optional() })),
});

const Table = z
  .strictObject({
    type: z.literal("table"),
    title: text.optional(),
    columns: z.array(z.union([text, z.strictObject({ label: text, format })])).min(1),
    rows: z.array(z.array(z.union([text, value, z.boolean()]))),
  })
  .superRefine(({ columns, rows }, ctx) => {
    const at = rows.findIndex((row) => row.length !== columns.length);
    const message = `has ${rows[at]?.length} cells for ${columns.length} columns`;
    if (at >= 0) ctx.addIssue({ code: "custom", path: ["rows", at], message });
  });

const BarChart = z.strictObject({
  type: z.literal("bar"),
  title: text.optional(),
  format,
  /** `range` is an error range, such as a confidence interval. */
  bars: z.array(
    z.strictObject({
      label: text,
      value: z.number(),
      range: z.tuple([z.number(), z.number()]).optional(),
      highlight: z.boolean().optional(),
    }),
  ),
});

const Axis = z.strictObject({ label: text.optional(), format }).optional();

/** If any x is text, the x values are evenly spaced: dates in time order, and other names in the order given. */
const Point = z.tuple([z.union([z.number(), text]), z.number()]);

const LineChart = z.strictObject({
  type: z.literal("line"),
  title: text.optional(),
  x: Axis,
  y: Axis,
  series: z.array(z.strictObject({ name: text, points: z.array(Point) })),
  /** Points to call out, such as a suggested threshold. */
  marks: z.array(z.strictObject({ label: text, at: Point })).optional(),
});

export const Report = z.strictObject({
  title: text,
  subtitle: text.optional(),
  blocks: z.array(z.discriminatedUnion("type", [Heading, Text, Figures, Table, BarChart, LineChart])),
});

export type Report = z.infer<typeof Report>;
export type Block = Report["blocks"][number];
export type BlockOf<T extends Block["type"]> = Extract<Block, { type: T }>;
export type Point = z.infer<typeof Point>;
export type Format = z.infer<typeof format>;
export type Cell = BlockOf<"table">["rows"][number][number];
