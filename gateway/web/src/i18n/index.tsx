import { useLocalStorage } from "@mantine/hooks";
import { createContext, type ReactNode, useContext, useEffect, useMemo } from "react";
import { en } from "./en";
import { zh } from "./zh";

const LanguageContext = createContext({ text: en, toggle: () => {} });

export function LanguageProvider({ children }: { children: ReactNode }) {
  const [language, setLanguage] = useLocalStorage({
    key: "datadownload-language",
    defaultValue: navigator.language.startsWith("zh") ? zh.locale : en.locale,
    getInitialValueInEffect: false,
  });
  const value = useMemo(() => {
    const [text, other] = language === zh.locale ? [zh, en] : [en, zh];
    return { text, toggle: () => setLanguage(other.locale) };
  }, [language, setLanguage]);
  useEffect(() => {
    document.documentElement.lang = value.text.locale;
  }, [value]);
  return <LanguageContext value={value}>{children}</LanguageContext>;
}

export function useLanguage() {
  return useContext(LanguageContext);
}

export function useText() {
  return useLanguage().text;
}

/** The words for a code from the server, or the code itself if it is newer than this page. */
export function named(words: Record<string, string>, code: string, otherwise = code) {
  return Object.hasOwn(words, code) ? (words[code] as string) : otherwise;
}
