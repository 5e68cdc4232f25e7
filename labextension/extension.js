// The course's JupyterLab extension. JupyterLab loads this file as it stands: nothing builds it.
(() => {
  "use strict";

  const CPP = "text/x-c++src";
  const textOf = (cell) => cell.sharedModel.getSource();

  // Highlighting, Ctrl+/ and indentation all follow a cell's MIME type.
  function editCudaAsCpp(panel) {
    const watched = new WeakSet();
    const watchNewCells = () => {
      for (const cell of panel.model.cells) {
        if (cell.type !== "code" || watched.has(cell)) continue;
        watched.add(cell);
        const choose = () => {
          if (/^\s*%%cuda\b/.test(textOf(cell))) cell.mimeType = CPP;
          else if (cell.mimeType === CPP) cell.mimeType = panel.content.codeMimetype;
        };
        cell.contentChanged.connect(choose);
        cell.mimeTypeChanged.connect(choose); // A kernel that starts makes every cell Python.
        choose();
      }
    };
    panel.model.cells.changed.connect(watchNewCells);
    watchNewCells();
  }

  // Jupyter sends only the cell that is run, and a check must know the text of all the others.
  function sendCellsAlong(panel) {
    const wrapped = new WeakSet();
    const wrap = () => {
      const kernel = panel.sessionContext.session?.kernel;
      if (!kernel || wrapped.has(kernel)) return;
      wrapped.add(kernel);
      const execute = kernel.requestExecute.bind(kernel);
      const model = panel.model; // It outlives this panel, if the notebook has another view.
      kernel.requestExecute = (content, disposeOnDone, metadata) => {
        const cells = [...model.cells];
        const running = cells.find((cell) => cell.id === metadata?.cellId);
        const setUp = cells.find((cell) => /^%load_ext tinyvllm\.course/m.test(textOf(cell)));
        if (!running || !setUp) return execute(content, disposeOnDone, metadata);
        const texts = cells.map((x) => ({ id: x.id, cell_type: x.type, source: textOf(x) }));
        const future = execute(content, disposeOnDone, { ...metadata, tinyvllm: { cells: texts } });
        // A restart cancels the request, and JupyterLab deals with that.
        future.done.then((reply) => explain(reply.content, running, setUp)).catch(() => {});
        return future;
      };
    };
    panel.sessionContext.kernelChanged.connect(wrap);
    wrap();
  }

  // Once the course is loaded, Python explains errors, and says so in its reply.
  function explain(reply, cell, setUp) {
    const isExplained = reply.payload?.some((each) => each.source === "tinyvllm");
    if (isExplained || cell === setUp || !["NameError", "UsageError"].includes(reply.ename)) return;
    const text =
      "Python has started afresh, and has not run the cell that begins " +
      `\`${textOf(setUp).trim().split("\n")[0]}\`. Choose Run → Run All Above Selected Cell, ` +
      "and then run this one again.\n";
    cell.outputs.add({ output_type: "stream", name: "stdout", text });
  }

  function activate(app, notebooks) {
    const attach = (panel) => {
      editCudaAsCpp(panel);
      sendCellsAlong(panel);
    };
    notebooks.widgetAdded.connect((_, panel) => attach(panel));
    notebooks.forEach(attach);
  }

  // A prebuilt extension is a webpack container: `init` receives JupyterLab's own modules, and
  // `get` gives back the plugin.
  let shared;
  (window._JUPYTERLAB ??= {}).tinyvllm = {
    init: (modules) => void (shared = modules),
    async get() {
      const [offer] = Object.values(shared["@jupyterlab/notebook"]);
      const { INotebookTracker } = (await offer.get())();
      const plugin = { id: "tinyvllm:cells", autoStart: true, requires: [INotebookTracker], activate };
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
