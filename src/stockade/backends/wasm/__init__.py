"""WebAssembly on wasmtime. What runs a module is in languages/drivers/wasm; this is what lies around it."""
