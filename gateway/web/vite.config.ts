import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  // Relative addresses hold under a proxy's path prefix.
  base: "./",
  plugins: [react()],
  worker: { format: "es" },
  build: {
    outDir: "../datadownload_gateway/static",
    emptyOutDir: true,
    license: { fileName: "licenses.md" },
    chunkSizeWarningLimit: 1000,
  },
  server: {
    host: "127.0.0.1",
    proxy: { "/api": process.env.DATADOWNLOAD_URL ?? "http://127.0.0.1:8080" },
  },
});
