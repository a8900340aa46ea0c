package api

import "time"

// SetTimeout shortens the time for which a client waits for an answer.
func (c *Client) SetTimeout(timeout time.Duration) { c.http.Timeout = timeout }
