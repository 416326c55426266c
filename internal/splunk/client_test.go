package splunk

import "testing"

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://Splunk.example:8089/":     "https://splunk.example:8089",
		"https://splunk.example/proxied/":  "https://splunk.example/proxied",
		"http://localhost:8089":            "http://localhost:8089",
		"http://[::1]:8089":                "http://[::1]:8089",
		"http://splunk.example:8089":       "",
		"http://localhost.example:8089":    "",
		"http://192.0.2.1:8089":            "",
		"https://admin:a/b@splunk.example": "",
		"https://splunk.example?token=x":   "",
		"ftp://splunk.example":             "",
	} {
		got := ""
		if u, err := parseURL(text); err == nil {
			got = u.String()
		}
		if got != want {
			t.Errorf("parseURL(%q) = %q, want %q", text, got, want)
		}
	}
}
