package register

import "time"

func (o *Options) SetTimeout(d time.Duration)  { o.timeout = d }
func (o *Options) SetPatience(d time.Duration) { o.patience = d }
