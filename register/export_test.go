package register

import "time"

func init() { timeout, patience = time.Second, 200*time.Millisecond }
