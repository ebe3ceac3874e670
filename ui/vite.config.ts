import { defineConfig } from "vite";

// Fixed names, since the server and the standalone page both read these three files.
export default defineConfig({
  build: {
    outDir: "../darwin_memo/web/bundle",
    emptyOutDir: true,
    modulePreload: false,
    license: { fileName: "LICENSES.txt" },
    rolldownOptions: { output: { entryFileNames: "app.js", assetFileNames: "app[extname]" } },
  },
});
