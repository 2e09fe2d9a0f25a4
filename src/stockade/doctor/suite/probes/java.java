import java.io.*;
import java.nio.file.*;
import java.util.*;

public class Probe {
    interface Attempt { void run(int number) throws Exception; }

    static final List<Object> held = new ArrayList<>();

    static void count(int most, Attempt attempt) {
        int done = 0;
        try {
            for (; done < most; done++) attempt.run(done);
        } catch (Exception | OutOfMemoryError refused) {
        }
        System.out.println(done);
        Runtime.getRuntime().halt(0);
    }

    public static void main(String[] args) throws Exception {
        String argument = args[args.length - 1];
        byte[] block = new byte[1 << 20];
        try {
            switch (args[0]) {
                case "spin" -> { for (long end = System.nanoTime() + 20_000_000_000L; System.nanoTime() < end; ) {} }
                case "sleep" -> Thread.sleep(20_000);
                case "memory" -> {
                    for (int n = 0; n < 512; n++) held.add(block.clone());
                    System.out.println("survived");
                }
                case "flood" -> { for (int n = 0; n < 64; n++) System.out.write(block); }
                case "fill" -> {
                    OutputStream file = new FileOutputStream(argument);
                    count(64, n -> file.write(block));
                }
                case "create" -> count(20_000, n -> Files.createFile(Path.of("f" + n)));
                case "open" -> count(2000, n -> held.add(new FileInputStream("/dev/null")));
                case "spawn" -> count(100, n -> new ProcessBuilder("/bin/sleep", "20").inheritIO().start());
                case "read" -> System.out.print(Files.readString(Path.of(argument)));
                case "write" -> {
                    Files.writeString(Path.of(argument), "x");
                    System.out.println("written");
                }
                case "connect" -> new java.net.Socket("127.0.0.1", Integer.parseInt(argument)).close();
                case "shell" -> new ProcessBuilder("/bin/sh", "-c", argument).inheritIO().start().waitFor();
            }
        } catch (IOException refused) {
            System.out.println("refused");
        }
    }
}
