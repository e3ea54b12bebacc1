// Uses the signals that Go's runtime handles itself, with cgo, a child and a fatal panic.
package main

/*
#include <sys/socket.h>
static int listen_anywhere(void) { return listen(socket(AF_INET, SOCK_STREAM, 0), 1); }
*/
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

func follow(pointer *int, done chan bool) {
	defer func() { done <- recover() != nil }()
	runtime.LockOSThread()
	C.listen_anywhere()
	*pointer = 1
}

func main() {
	fmt.Println(C.listen_anywhere())
	done := make(chan bool)
	for i := 0; i < 8; i++ {
		go follow(nil, done)
		fmt.Print(<-done, " ")
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	syscall.Kill(os.Getpid(), syscall.SIGTERM)
	fmt.Println(<-signals)
	fmt.Println(exec.Command("sh", "-c", "exit 3").Run())
	panic("planned")
}
