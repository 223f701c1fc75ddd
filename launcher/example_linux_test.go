package launcher_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"sbx/launcher"
)

func Example() {
	launcher.Init() // first in main

	exit, err := launcher.Run(context.Background(), launcher.Spec{
		Args:   []string{"sh", "-c", "cat greeting; touch /usr/new || echo /usr is read-only; exit 3"},
		Env:    []string{"PATH=/usr/bin:/bin"},
		Dir:    "/work",
		Mounts: []launcher.Mount{{Kind: launcher.Content, Path: "/work/greeting", Data: []byte("hello\n")}},
		Stdout: os.Stdout,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("exit code", exit.Code)
	// Output:
	// hello
	// /usr is read-only
	// exit code 3
}
