const PATHS = {
  undo: "M6 3 2.5 6.5 6 10M3 6.5h6.5a3.5 3.5 0 0 1 0 7H7",
  redo: "m10 3 3.5 3.5L10 10m3-3.5H6.5a3.5 3.5 0 0 0 0 7H9",
  run: "M4.5 2.5v11l9-5.5z",
  stop: "M4 4h8v8H4z",
  live: "M1 8h3l2-5 4 10 2-5h3",
  theme: "M13.5 9.5a5.7 5.7 0 0 1-7-7 5.7 5.7 0 1 0 7 7z",
  keys: "M5.7 5.7a2.4 2.4 0 1 1 3.5 2.2C8.4 8.3 8 8.9 8 9.8M8 12.6v.1",
  close: "m4 4 8 8m0-8-8 8",
  pin: "M6 2h4v5l2 2.5H4L6 7zM8 9.5V14",
  download: "M8 2v8.5M4.5 7 8 10.5 11.5 7M3 13.5h10",
  tune: "M2 8h5m4 0h3M9 6a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
};

export function Icon({ name }: { name: keyof typeof PATHS }) {
  return (
    <svg className="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

type Props = { name: keyof typeof PATHS; label: string } & React.ComponentProps<"button">;

export function IconButton({ name, label, ...rest }: Props) {
  return (
    <button type="button" className="quiet" aria-label={label} title={label} {...rest}>
      <Icon name={name} />
    </button>
  );
}
