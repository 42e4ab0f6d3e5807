import { useEffect, useLayoutEffect, useState } from "react";

export type Theme = ReturnType<typeof useTheme>;

const system = matchMedia("(prefers-color-scheme: dark)");

/** Light or dark, as the system is until the user chooses. */
export function useTheme() {
  const [chosen, setChosen] = useState(localStorage.getItem("theme"));
  const [systemIsDark, setSystemIsDark] = useState(system.matches);
  const isDark = chosen ? chosen === "dark" : systemIsDark;
  useEffect(() => {
    system.onchange = () => setSystemIsDark(system.matches);
  }, []);
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = isDark ? "dark" : "light";
  }, [isDark]);
  const toggle = () => {
    localStorage.setItem("theme", isDark ? "light" : "dark");
    setChosen(isDark ? "light" : "dark");
  };
  return { isDark, toggle };
}
