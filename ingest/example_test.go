package ingest_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"trailctl/ingest"
)

func Example() {
	// Splunk exports the newest row first, so the response comes before its request.
	const export = `_time,source,_raw
2026-08-25 21:12:08.000 PDT,files,"{""jsonrpc"":""2.0"",""id"":7,""result"":{""content"":[],""isError"":true}}"
2026-08-25 21:12:07.881 PDT,files,"{""jsonrpc"":""2.0"",""id"":7,""method"":""tools/call"",""params"":{""name"":""read_file""}}"
`
	in := ingest.Input{Name: "export.csv", Size: int64(len(export)), Reader: strings.NewReader(export)}
	source, err := ingest.Read(context.Background(), in, ingest.Options{}, func(batch ingest.Batch) error {
		for _, call := range batch.Calls {
			fmt.Println(call.Record.Time, call.Record.Server, call.Record.Tool, call.Record.Outcome)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(source.Format, source.Events, source.Whole())
	// Output:
	// 2026-08-26T04:12:07.881Z files read_file error
	// Splunk CSV 2 true
}
