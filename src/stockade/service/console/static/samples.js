// What the editor holds before anything has been typed in a language.
export const SAMPLES = {
  bash: 'echo "Hello from a jail, as $(id -un)"\n',
  c: '#include <stdio.h>\n\nint main(void) {\n    puts("Hello from a jail");\n}\n',
  cpp: '#include <iostream>\n\nint main() {\n    std::cout << "Hello from a jail\\n";\n}\n',
  go: 'package main\n\nimport "fmt"\n\nfunc main() {\n    fmt.Println("Hello from a jail")\n}\n',
  java: 'class Main {\n    public static void main(String[] args) {\n        System.out.println("Hello from a jail");\n    }\n}\n',
  javascript: 'console.log("Hello from a jail");\n',
  python: 'import time\n\nfor n in range(3, 0, -1):\n    print(n)\n    time.sleep(0.3)\nprint("Hello from a jail")\n',
  r: 'cat("Hello from a jail\\n")\n',
  rust: 'fn main() {\n    println!("Hello from a jail");\n}\n',
};
