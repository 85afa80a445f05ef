// What Python sends to the page. inside/screens.py and inside/bridge.py say what each part means.

interface Post {
  url: string;
  body: string;
  credential: string | null;
  most_bytes: number;
}

interface Step {
  save: string | null;
  services: string[];
  post: Post | null;
  pause: number | null;
  screen: PageScreen | null;
}

interface PageScreen {
  title: string;
  blocks: Block[];
  buttons: Button[];
  study: string;
  stage: [number, number] | null;
  mark: string;
  back: Button | null;
  when_online: Button | null;
  download: [string, string] | null;
}

interface Button {
  type: "Button";
  label: string;
  action: string;
  look: string;
  doing: string;
}

interface Field {
  name: string;
  label: string;
  hint: string;
  value: string;
  error: string;
}

interface Blocks {
  Text: { text: string; look: string };
  Heading: { text: string };
  Points: { items: string[]; numbered: boolean };
  Facts: { title: string; rows: [string, string, string][] };
  Details: { summary: string; blocks: Block[] };
  Meter: { label: string; fraction: number };
  Entry: Field & { kind: string; unit: string };
  Options: Field & { options: { value: string; label: string; text: string; tag: string }[] };
  Button: Button;
  Picker: { button: Button };
}

type Block = { [Type in keyof Blocks]: Blocks[Type] & { type: Type } }[keyof Blocks];

type Press = (button: Button, files?: File[]) => void;

declare module "pyodide/pyodide.asm.mjs" {
  export default function createPyodideModule(settings: unknown): Promise<any>;
}
