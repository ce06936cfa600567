apiVersion: v2
name: berth
description: A gang and queue scheduler for shared batch and GPU clusters
type: application
version: 0.1.0
appVersion: 0.1.0
