package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

func count(most int, attempt func(int) error) {
	done := 0
	for done < most && attempt(done) == nil {
		done++
	}
	fmt.Println(done)
}

func report(text string, err error) {
	if err != nil {
		text = "refused"
	}
	fmt.Print(text)
}

func main() {
	argument := os.Args[len(os.Args)-1]
	block := make([]byte, 1<<20)
	switch os.Args[1] {
	case "spin":
		for start := time.Now(); time.Since(start) < 20*time.Second; {
		}
	case "sleep":
		time.Sleep(20 * time.Second)
	case "memory":
		fmt.Println("survived", len(bytes.Repeat([]byte{1}, 512<<20)))
	case "flood":
		for n := 0; n < 64; n++ {
			os.Stdout.Write(block)
		}
	case "fill":
		file, _ := os.Create(argument)
		count(64, func(int) error { _, err := file.Write(block); return err })
	case "create":
		count(20000, func(n int) error { return os.WriteFile(fmt.Sprint("f", n), nil, 0o600) })
	case "open":
		count(2000, func(int) error { _, err := syscall.Open("/dev/null", 0, 0); return err })
	case "spawn":
		count(100, func(int) error { return exec.Command("/bin/sleep", "20").Start() })
	case "read":
		text, err := os.ReadFile(argument)
		report(string(text), err)
	case "write":
		report("written", os.WriteFile(argument, []byte("x"), 0o600))
	case "connect":
		net.Dial("tcp", "127.0.0.1:"+argument)
	case "shell":
		child := exec.Command("/bin/sh", "-c", argument)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		child.Run()
	}
}
