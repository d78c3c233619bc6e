# The parts of the page. The scripts are joined in this order, and share one scope.
foreach(part page.html theme.css layout.css tensors.css
        elements.js charts.js tensors.js faults.js matrix.js speed.js sweeps.js searches.js summary.js main.js)
  embed(page/${part} "${CMAKE_CURRENT_LIST_DIR}/page/${part}")
endforeach()

find_file(SPMDCHECK_CHART_JS NAMES chart.min.js chart.umd.min.js chart.umd.js
          PATH_SUFFIXES share/javascript/chart.js DOC "Chart.js 3 or 4 as one script, for `spmdcheck report`; or OFF")
if(SPMDCHECK_CHART_JS)
  if(EXISTS "${SPMDCHECK_CHART_JS}" AND IS_ABSOLUTE "${SPMDCHECK_CHART_JS}")
    # The banner is also the licence notice, which the page must carry.
    file(STRINGS "${SPMDCHECK_CHART_JS}" banner REGEX "Chart\\.js v[34]\\." LIMIT_COUNT 1)
  endif()
  if(NOT banner)
    message(FATAL_ERROR "SPMDCHECK_CHART_JS is ${SPMDCHECK_CHART_JS}, which is not the full path of Chart.js 3 or 4. "
            "Set it to one, or to OFF for a dashboard without charts.")
  endif()
  embed(chart.js "${SPMDCHECK_CHART_JS}")
elseif(PROJECT_IS_TOP_LEVEL AND SPMDCHECK_CHART_JS MATCHES "NOTFOUND")
  message(WARNING "Chart.js was not found, so `spmdcheck report` will have tables and no charts. "
          "Install libjs-chart.js, or set SPMDCHECK_CHART_JS to the path of chart.min.js.")
endif()
