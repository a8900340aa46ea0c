<#
.SYNOPSIS
Builds gputld and gputl into bin. On Windows, gputld reads the GPUs through nvidia-smi.

.PARAMETER Install
Copies both to -Destination, and adds that to this user's PATH.

.PARAMETER RunDaemon
Starts gputld with the example policies, on simulated GPUs if there is no nvidia-smi. Further arguments are its flags.

.EXAMPLE
.\build.ps1 -Install

.EXAMPLE
.\build.ps1 -RunDaemon '--smi.report=report.txt'
#>
[CmdletBinding(PositionalBinding = $false)]
param(
    [switch] $Install,
    [switch] $RunDaemon,
    [string] $Destination = (Join-Path ([Environment]::GetFolderPath('LocalApplicationData')) 'Programs/gputl'),
    [Parameter(ValueFromRemainingArguments = $true)] [string[]] $DaemonArgs = @()
)
$ErrorActionPreference = 'Stop'

if (-not (Get-Command go -ErrorAction SilentlyContinue)) {
    throw 'Go is not on the PATH. Install Go 1.26 or later, as by "winget install GoLang.Go".'
}
$bin = Join-Path $PSScriptRoot 'bin'
$suffix = "$(go env GOEXE)"
$cgoBefore = $env:CGO_ENABLED
try {
    $env:CGO_ENABLED = '0'
    go build -C $PSScriptRoot -trimpath -o "$bin/" ./cmd/gputld ./cmd/gputl
    if ($LASTEXITCODE -ne 0) { throw 'The build has failed.' }
} finally {
    $env:CGO_ENABLED = $cgoBefore
}
Write-Host "Built gputld and gputl in $bin."

if ($Install) {
    $Destination = (New-Item -ItemType Directory -Force -Path $Destination).FullName
    foreach ($name in 'gputld', 'gputl') {
        Copy-Item -LiteralPath (Join-Path $bin "$name$suffix") -Destination $Destination -Force
    }
    if ($env:OS -eq 'Windows_NT') {
        # Through the registry, so that entries such as %USERPROFILE% are not written back expanded.
        $key = [Microsoft.Win32.Registry]::CurrentUser.CreateSubKey('Environment')
        $entries = @($key.GetValue('Path', '', 'DoNotExpandEnvironmentNames') -split ';' | Where-Object { $_ })
        if ($entries -notcontains $Destination) {
            $key.SetValue('Path', (($entries + $Destination) -join ';'), 'ExpandString')
            # This has Windows tell running programs to read the environment anew.
            [Environment]::SetEnvironmentVariable('GPUTL_INSTALLING', $null, 'User')
            Write-Host 'It is on the PATH of new terminals.'
        }
    }
    Write-Host "Installed them in $Destination."
}

if ($RunDaemon) {
    $flags = @($DaemonArgs)
    if (-not ($flags -like '--policy.dir*')) {
        $flags += "--policy.dir=$(Join-Path $PSScriptRoot 'examples/policies')"
    }
    if (-not ($flags -like '--source*') -and -not $env:GPUTLD_SOURCE) {
        if (($flags -like '--smi.*') -or (Get-Command nvidia-smi -ErrorAction SilentlyContinue)) {
            $flags += '--source=smi'
        } else {
            Write-Host 'No nvidia-smi found: starting with SIMULATED GPUs.'
            $flags += '--source=sim'
        }
    }
    & (Join-Path $bin "gputld$suffix") @flags
    exit $LASTEXITCODE
}
