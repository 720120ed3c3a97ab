@echo off
rem Sets up .venv if need be, then runs labkit. Try run demo, run lab or run test.
setlocal
set "LAUNCH="
set "RECENT=import sys; sys.exit(sys.version_info < (3, 11))"
if defined PYTHON "%PYTHON%" -c "%RECENT%" >nul 2>nul && set LAUNCH="%PYTHON%"
if not defined LAUNCH python -c "%RECENT%" >nul 2>nul && set "LAUNCH=python"
if not defined LAUNCH py -3 -c "%RECENT%" >nul 2>nul && set "LAUNCH=py -3"
if not defined LAUNCH (
    echo labkit needs Python 3.11 or newer. Install it, or set PYTHON to the path of yours. 1>&2
    exit /b 1
)
%LAUNCH% "%~dp0scripts\run.py" %*
exit /b %errorlevel%
