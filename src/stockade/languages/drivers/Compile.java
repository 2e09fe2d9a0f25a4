import com.sun.source.util.JavacTask;
import java.io.*;
import java.net.URI;
import java.nio.file.*;
import java.util.*;
import java.util.jar.*;
import javax.lang.model.element.*;
import javax.lang.model.util.ElementFilter;
import javax.tools.*;

/**
 * Compiles sources into .build whatever their files are called, and writes the name of the class with main to
 * .build/argv. With no arguments it warms up and then waits for them on descriptor 3.
 */
public class Compile {
    static final Path BUILD = Path.of(".build");
    static final String PREPARED = "/.stockade/prepared/";
    static final String OPTIONS = "-XX:+UseSerialGC -XX:-UsePerfData -XX:TieredStopAtLevel=1 -Xss16m -Xlog:disable"
        + " --add-opens=java.base/java.io=ALL-UNNAMED -cp " + PREPARED + "compile.jar ";
    static final String REHEARSAL = "import java.util.*; import java.util.stream.*; class Sample {"
        + " public static void main(String[] args) { List<Integer> all = new ArrayList<>(Arrays.asList(1, 2));"
        + " for (int n : all) if (n > 1) System.out.println(\"n\" + n);"
        + " all.stream().map(n -> n * 2).collect(Collectors.toList()); } }";

    static final JavaCompiler COMPILER = ToolProvider.getSystemJavaCompiler();
    static final StandardJavaFileManager FILES = COMPILER.getStandardFileManager(null, null, null);

    static class Source extends SimpleJavaFileObject {
        final String name, text;

        Source(String name, String text) throws Exception {
            super(new URI(null, null, "/" + name, null), Kind.SOURCE);
            this.name = name;
            this.text = text;
        }

        public String getName() { return name; }
        public CharSequence getCharContent(boolean lenient) { return text; }
        public boolean isNameCompatible(String className, Kind kind) {
            return !className.endsWith("-info") || name.endsWith(className + ".java");
        }
    }

    public static void main(String[] args) throws Exception {
        if (args.length == 0 || args[0].equals("--rehearse")) {
            compile(List.of(new Source("Sample.java", REHEARSAL)), Path.of("/tmp"));
            if (args.length > 0) return;
            args = waitForArguments();
        } else if (args[0].equals("--install")) {
            install();
            return;
        }
        List<Source> sources = new ArrayList<>();
        for (String name : args) sources.add(new Source(name, new String(Files.readAllBytes(Path.of(name)), "UTF-8")));
        String main = compile(sources, BUILD);
        if (main != null) Files.writeString(BUILD.resolve("argv"), main);
        Runtime.getRuntime().halt(main == null ? 1 : 0);
    }

    /** Returns the class to run, or null once the errors have been printed. */
    static String compile(List<Source> sources, Path output) throws IOException {
        FILES.setLocationFromPaths(StandardLocation.CLASS_OUTPUT, List.of(output));
        FILES.setLocationFromPaths(StandardLocation.CLASS_PATH, List.of());
        // Concatenation by invokedynamic would cost every run tens of milliseconds.
        List<String> options = new ArrayList<>(List.of("-proc:none", "-XDstringConcat=inline"));
        if (System.getProperty("modules") != null) options.addAll(List.of("--limit-modules", System.getProperty("modules")));
        JavacTask task = (JavacTask) COMPILER.getTask(null, FILES, null, options, null, sources);
        List<String> mains = new ArrayList<>();
        task.addTaskListener(new com.sun.source.util.TaskListener() {
            public void finished(com.sun.source.util.TaskEvent event) {
                if (event.getKind() == com.sun.source.util.TaskEvent.Kind.ANALYZE && event.getTypeElement() != null
                    && event.getSourceFile().getName().equals(sources.get(0).name)) {
                    findMains(task, event.getTypeElement(), mains);
                }
            }
        });
        if (!task.call()) return null;
        if (mains.isEmpty()) System.err.println(sources.get(0).name + ": error: no class has a main method");
        return mains.isEmpty() ? null : mains.get(0);
    }

    /** A public class, or one called Main, goes before the others. */
    static void findMains(JavacTask task, TypeElement type, List<String> mains) {
        for (ExecutableElement method : ElementFilter.methodsIn(task.getElements().getAllMembers(type))) {
            var parameters = method.getParameters();
            boolean takesArguments = parameters.size() == 1
                && parameters.get(0).asType().toString().matches("java\\.lang\\.String(\\[]|\\.{3})");
            boolean launchable = takesArguments && method.getModifiers().contains(Modifier.STATIC)
                || Runtime.version().feature() >= 25 && (takesArguments || parameters.isEmpty());
            if (launchable && method.getSimpleName().contentEquals("main")) {
                boolean first = type.getNestingKind() == NestingKind.TOP_LEVEL
                    && (type.getModifiers().contains(Modifier.PUBLIC) || type.getSimpleName().contentEquals("Main"));
                mains.add(first ? 0 : mains.size(), task.getElements().getBinaryName(type).toString());
            }
        }
        for (TypeElement inner : ElementFilter.typesIn(type.getEnclosedElements())) findMains(task, inner, mains);
    }

    static String[] waitForArguments() throws Exception {
        var constructor = FileDescriptor.class.getDeclaredConstructor(int.class);
        constructor.setAccessible(true);
        FileDescriptor control = constructor.newInstance(3);
        new FileOutputStream(control).write("ready".getBytes());
        try (InputStream input = new FileInputStream(control)) {
            byte[] message = new byte[128 * 1024];
            String[] words = new String(message, 0, input.read(message), "UTF-8").split("\0");
            return Arrays.copyOfRange(words, 1, words.length);
        }
    }

    /** Packs this program as a jar, which a class-data archive needs, beside the options that start it. */
    static void install() throws Exception {
        Path classes = Files.createDirectory(Path.of("classes"));
        compile(List.of(new Source("Compile.java", Files.readString(Path.of("/.stockade/Compile.java")))), classes);
        try (JarOutputStream jar = new JarOutputStream(Files.newOutputStream(BUILD.resolve("compile.jar")))) {
            for (File file : classes.toFile().listFiles()) {
                jar.putNextEntry(new JarEntry(file.getName()));
                Files.copy(file.toPath(), jar);
            }
        }
        Files.writeString(BUILD.resolve("archiving"), OPTIONS + "-XX:ArchiveClassesAtExit=.build/compile.jsa");
        Files.writeString(BUILD.resolve("options"), OPTIONS + "-XX:SharedArchiveFile=" + PREPARED + "compile.jsa");
    }
}
